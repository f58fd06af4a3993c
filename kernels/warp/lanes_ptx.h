// What the lanes of a warp do together, on mma.sync. Each has one of a step's four K slices.

#include "matrix/fragments_product.h"

#define OWN_SLICES 1
#define OWN_SLICE(j) LANE_SLICE

typedef Vector WeightFragment;

typedef struct {
  Vector slices[OWN_SLICES];
} PixelFragment;

// `block` is the first filter's vector in the first K slice.
INLINE WeightFragment load_weight_fragment(global const Vector* block) { return block[LANE]; }

INLINE float largest_of_slices(float largest) {
  EACH (i, 2) {
    float other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(largest), "r"(1 + i));
    largest = fmax(largest, other);
  }
  return largest;
}

// Adds a step's products for two of the lane's pixels, each with its two filters of a block.
INLINE void multiply_step(float* sums, const PixelFragment* first, const PixelFragment* second,
                          const WeightFragment weights) {
  const Vector a = first->slices[0], b = second->slices[0];
  multiply_fragments(sums, (uint4)(a.x, b.x, a.y, b.y), weights.xy);
  multiply_fragments(sums, (uint4)(a.z, b.z, a.w, b.w), weights.zw);
}

INLINE void prefetch_to_l1(global const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}
