// Conversions and arithmetic on pairs of 16-bit numbers in one word, in standard OpenCL C.

INLINE uint pack_bfloats(const float2 pair) { return rounded(pair.x, 16) >> 16 | rounded(pair.y, 16); }

INLINE uint pack_halves(const float2 pair) {
  uint word;
  vstore_half2(pair, 0, (half*)&word);
  return word;
}

INLINE float2 unpack_halves(const uint word) { return vload_half2(0, (const half*)&word); }

INLINE uint add_halves(const uint a, const uint b) {
  return pack_halves(unpack_halves(a) + unpack_halves(b));
}

// Keeps a NaN.
INLINE uint clamp_halves(const uint word, const float2 range) {
  const float2 pair = unpack_halves(word);
  return pack_halves(select(clamp(pair, range.x, range.y), pair, isnan(pair)));
}

// A word with one byte of another at its top, and zeros below.
INLINE uint byte_on_top(const uint word, const int byte) { return word >> 8 * byte << 24; }
