// The channels around a slice, as 16-bit words. A kernel must neither use them nor change them.

kernel void fill(global ushort* tensor, const uint words, const uint filler) {
  if (get_global_id(0) < words) tensor[get_global_id(0)] = filler;
}

// Makes the first output a NaN if a word has changed outside the `run` words from `start` in every `pitch`.
kernel void check_untouched(global const ushort* tensor, global ushort* output, const uint words,
                            const uint filler, const uint start, const uint run, const uint pitch,
                            const uint element_words) {
  const uint word = get_global_id(0);
  if (word >= words || word % pitch - start < run || tensor[word] == filler) return;
  for (uint i = 0; i < element_words; ++i) output[i] = 0xffff;
}
