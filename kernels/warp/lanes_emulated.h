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

// The values in one word of a vector, as a tensor core reads them.
INLINE float2 decode_word(const uint word) {
  if (FORMAT == F16) return unpack_halves(word);
  return as_float2(FORMAT == BF16 ? (uint2)(word << 16, word & 0xffff0000) : (uint2)(word & 0xffffe000, 0));
}

static __attribute__((noinline)) void multiply_step(float* sums, const PixelFragment* first,
                                                    const PixelFragment* second,
                                                    const WeightFragment weights) {
  ROLLED for (int i = 0; i < 4; ++i) {
    const uint* pixel = (const uint*)(i < 2 ? first : second)->slices;
    global const uint* filter = (global const uint*)(weights + i % 2 * K_SLICES);
    float sum = 0;
    ROLLED for (int j = 0; j < 4 * K_SLICES; ++j) sum += dot(decode_word(pixel[j]), decode_word(filter[j]));
    sums[i] += sum;
  }
}

INLINE void prefetch_to_l1(global const void* address) {}
