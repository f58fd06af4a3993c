// NVIDIA's mma.sync or its emulation, for mma_subgroup.h.

#include "mma_sync.h"

INLINE FragmentA load_fragment_a(local const Vector* weights) {
  int offsets[ROW_LANES];
  EACH (i, ROW_LANES) offsets[i] = A_ROW_LANE(i) % 16 + A_ROW_LANE(i) / 16 * TILE_FILTERS;
  return load_matrices_a(weights, offsets, 2);
}

INLINE FragmentB load_fragment_b(local const Vector* pixels, const int b_row, const int k_slice) {
  int offsets[ROW_LANES];
  EACH (i, ROW_LANES) offsets[i] = swizzled(b_row + B_ROW_LANE(i) % 8, k_slice + B_ROW_LANE(i) / 8 % 2);
  return load_matrices_b(pixels, offsets);
}

INLINE void multiply_fragments(Sum* sums, const FragmentA a, const FragmentB b) {
  multiply_slices(sums, a, b, 2);
}
