// What every kernel uses: unrolled loops, the tensors' element type, and aligned vector loads and stores.
//
// HALF               tensors hold 16-bit numbers. Accumulators are float either way.
// BFLOAT16_TENSORS   defined if those are bfloat16, and not float16

#define INLINE static inline __attribute__((always_inline))
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define ROLLED _Pragma("unroll 1")
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

// Takes the fastest-changing coordinate, which has `extent` values, off a flat index.
INLINE int peel(uint* index, const uint extent) {
  const uint coordinate = *index % extent;
  *index /= extent;
  return coordinate;
}

// These move 1, 2 or 4 floats at an address that is a multiple of their total size. That takes one
// instruction, which vload4 and vstore4 cannot use because they promise no alignment.
#define LOAD_ALIGNED(space, to, from, count)                    \
  if ((count) == 4) {                                           \
    const float4 v = *(space const float4*)(from);              \
    (to)[0] = v.x, (to)[1] = v.y, (to)[2] = v.z, (to)[3] = v.w; \
  } else if ((count) == 2) {                                    \
    const float2 v = *(space const float2*)(from);              \
    (to)[0] = v.x, (to)[1] = v.y;                               \
  } else {                                                      \
    (to)[0] = *(from);                                          \
  }

#define STORE_ALIGNED(space, to, from, count)                                    \
  if ((count) == 4) {                                                            \
    *(space float4*)(to) = (float4)((from)[0], (from)[1], (from)[2], (from)[3]); \
  } else if ((count) == 2) {                                                     \
    *(space float2*)(to) = (float2)((from)[0], (from)[1]);                       \
  } else {                                                                       \
    *(to) = (from)[0];                                                           \
  }

#ifdef BFLOAT16_TENSORS
#include "common/bfloat16.h"
#elif HALF
typedef half element;
#define READ(tensor, index) vload_half(0, (tensor) + (index))

INLINE void load_aligned(float* to, global const half* from, const int count) {
  if (count == 4) {
    const float4 v = vloada_half4(0, from);
    to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
  } else if (count == 2) {
    const float2 v = vloada_half2(0, from);
    to[0] = v.x, to[1] = v.y;
  } else {
    to[0] = vload_half(0, from);
  }
}

INLINE void store_aligned(global half* to, const float* from, const int count) {
  if (count == 4) {
    vstorea_half4((float4)(from[0], from[1], from[2], from[3]), 0, to);
  } else if (count == 2) {
    vstorea_half2((float2)(from[0], from[1]), 0, to);
  } else {
    vstore_half(from[0], 0, to);
  }
}
#else
typedef float element;
#define READ(tensor, index) (tensor)[index]

INLINE void load_aligned(float* to, global const float* from, const int count) {
  LOAD_ALIGNED(global, to, from, count);
}

INLINE void store_aligned(global float* to, const float* from, const int count) {
  STORE_ALIGNED(global, to, from, count)
}
#endif
