// The functions of lanes_ptx.h in standard OpenCL C. Lanes exchange nothing, so each reads all the operands
// of its own sums.

#define OWN_SLICES K_SLICES
#define OWN_SLICE(j) (j)

typedef global const Vector* WeightFragment;

typedef struct {
  Vector slices[OWN_SLICES];
} PixelFragment;

INLINE WeightFragment load_weight_fragment(global const Vector* block) {
  return block + 2 * LANE_SLICE * K_SLICES;
}

INLINE float largest_of_slices(const float largest) { return largest; }

static __attribute__((noinline)) void multiply_step(float* sums, const PixelFragment* first,
                                                    const PixelFragment* second,
                                                    const WeightFragment weights) {
  ROLLED for (int i = 0; i < 4; ++i) {
    float8 products = 0;
    ROLLED for (int j = 0; j < K_SLICES; ++j) products +=
        decode((i < 2 ? first : second)->slices[j]) * decode(weights[i % 2 * K_SLICES + j]);
    sums[i] += dot(products.lo + products.hi, (float4)1);
  }
}

INLINE void prefetch_to_l1(global const void* address) {}
