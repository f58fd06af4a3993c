// NVIDIA's mma.sync, for mma_subgroup.h. Each lane gives ldmatrix the address of one vector.

#include "fragments_product.h"

#define SUBGROUP_ATTRIBUTE

typedef uint4 FragmentA;
typedef uint2 FragmentB;

INLINE FragmentA load_fragment_a(local const Vector* weights) {
  uint x, y, z, w;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "r"((uint)(size_t)weights + (LANE % 16 + LANE / 16 * TILE_FILTERS) * 16));
  return (FragmentA)(x, y, z, w);
}

INLINE FragmentB load_fragment_b(local const Vector* pixels, const int b_row, const int k_slice) {
  uint x, y;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(x), "=r"(y)
               : "r"((uint)(size_t)pixels + swizzled(b_row + LANE % 8, k_slice + LANE / 8 % 2) * 16));
  return (FragmentB)(x, y);
}
