// The wide tensor of matrix_mlp.cl in memory, as between two of ResNet's blocks. A residual is added to it
// before the activation, and it is stored as a second output, but the projection need not read it back.
//
// WIDE_OUTPUT, WIDE_RESIDUAL   whether the block has them. Both are whole tensors.

#if WIDE_OUTPUT
#define WIDE_VECTORS (CHUNK / 32)

// Where a lane's eight channels lie for one of its two pixels, or -1 past the last pixel.
INLINE int wide_index(const uint first, const int lower, const int chunk, const int4 sizes) {
  const uint pixel = first + THREAD / 32 * 16 + fragment_row(LANE, 2 * lower);
  return pixel < PIXELS ? (pixel * WIDE_CHANNELS + chunk * CHUNK) / 8 + LANE % 4 : -1;
}

INLINE void load_wide(uint4* held, global const uint4* residual, const uint first, const int chunk,
                      const int4 sizes) {
  EACH (lower, 2) {
    const int index = max(wide_index(first, lower, chunk, sizes), 0);
    EACH (v, WIDE_VECTORS) held[2 * v + lower] = residual[index + 4 * v];
  }
}

// A vector's four words belong to four octets in a row.
INLINE void add_wide(float* hidden, const uint4* held) {
  EACH (octet, CHUNK / 8)
    EACH (lower, 2) {
      const float2 pair = unpack_pair(((const uint*)(held + octet / 4 * 2 + lower))[octet % 4]);
      hidden[4 * octet + 2 * lower] += pair.x, hidden[4 * octet + 2 * lower + 1] += pair.y;
    }
}

INLINE void store_wide(global uint4* output, const uint* words, const uint first, const int chunk,
                       const int4 sizes) {
  EACH (lower, 2) {
    const int index = wide_index(first, lower, chunk, sizes);
    EACH (v, WIDE_VECTORS) {
      const uint* own = words + 8 * v + lower;
      if (index >= 0) output[index + 4 * v] = (uint4)(own[0], own[2], own[4], own[6]);
    }
  }
}
#endif
