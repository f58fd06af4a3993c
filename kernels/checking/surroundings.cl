// The channels around a slice, as words of 16 bits, or of 8 in a quantised layer. A kernel must neither use
// them nor change them.

kernel void fill(global WORD* tensor, const uint words, const uint filler) {
  if (get_global_id(0) < words) tensor[get_global_id(0)] = filler;
}

// Makes the first output a NaN if a word has changed outside the `run` words from `start` in every `pitch`.
kernel void check_untouched(global const WORD* tensor, global WORD* output, const uint words,
                            const uint filler, const uint start, const uint run, const uint pitch,
                            const uint element_words) {
  const uint word = get_global_id(0);
  if (word >= words || word % pitch - start < run || tensor[word] == (WORD)filler) return;
  for (uint i = 0; i < element_words; ++i) output[i] = (WORD)0xffff;
}
