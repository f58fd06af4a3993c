// Conversions and arithmetic on a pair of 16-bit numbers in one word.
//
// BFLOAT_PAIRS   they are bfloat16, and not halves

#if BFLOAT_PAIRS
#define PAIR_TYPE "bf16x2"
#else
#define PAIR_TYPE "f16x2"
#endif

INLINE uint pack_pair(const float2 pair) {
  uint word;
#if PTX
  asm("cvt.rn." PAIR_TYPE ".f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x));
#elif BFLOAT_PAIRS
  word = rounded(pair.x, 16) >> 16 | rounded(pair.y, 16);
#else
  vstore_half2(pair, 0, (half*)&word);
#endif
  return word;
}

// With a ReLU, which keeps a NaN.
INLINE uint pack_rectified_pair(const float2 pair) {
#if PTX
  uint word;
  asm("cvt.rn.relu." PAIR_TYPE ".f32 %0, %1, %2;" : "=r"(word) : "f"(pair.y), "f"(pair.x));
  return word;
#else
  return pack_pair(pair < 0 ? 0 : pair);
#endif
}

INLINE float2 unpack_pair(const uint word) {
#if BFLOAT_PAIRS
  return (float2)(as_float(word << 16), as_float(word & 0xffff0000));
#elif PTX
  float low, high;
  asm("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
      : "=f"(low), "=f"(high)
      : "r"(word));
  return (float2)(low, high);
#else
  return vload_half2(0, (const half*)&word);
#endif
}

INLINE uint add_pairs(uint a, const uint b) {
#if !PTX
  a = pack_pair(unpack_pair(a) + unpack_pair(b));
#elif BFLOAT_PAIRS  // As a · 1 + b, because Ampere has no add.bf16x2.
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(0x3f803f80u), "r"(b));
#else
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
#endif
  return a;
}

// The products of halves with a ReLU, which keeps a NaN.
INLINE uint rectified_product(uint a, const uint b) {
#if PTX
  asm("fma.rn.relu." PAIR_TYPE " %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0));
  return a;
#else
  return pack_rectified_pair(unpack_pair(a) * unpack_pair(b));
#endif
}

// Keeps a NaN.
INLINE uint clamp_pair(uint word, const float low, const float high) {
#if PTX
  asm("max.NaN." PAIR_TYPE " %0, %0, %1; min.NaN." PAIR_TYPE " %0, %0, %2;"
      : "+r"(word)
      : "r"(pack_pair((float2)low)), "r"(pack_pair((float2)high)));
  return word;
#else
  const float2 pair = unpack_pair(word);
  return pack_pair(select(clamp(pair, low, high), pair, isnan(pair)));
#endif
}

// Keeps a NaN of either.
INLINE uint greater_pair(uint a, const uint b) {
#if PTX
  asm("max.NaN." PAIR_TYPE " %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  const float2 first = unpack_pair(a), second = unpack_pair(b);
  return pack_pair(select(second, first, first > second | isnan(first)));
#endif
}

// Keeps a NaN of `a`.
INLINE uint lesser_pair(uint a, const uint b) {
#if PTX
  asm("min.NaN." PAIR_TYPE " %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  return pack_pair(select(unpack_pair(a), unpack_pair(b), unpack_pair(b) < unpack_pair(a)));
#endif
}
