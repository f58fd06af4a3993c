// Max pooling of an NHWC layer's outputs, at a stride of 2. OUT_HEIGHT and OUT_WIDTH stay those of the
// convolution, and `output` is the pooled tensor.
//
// POOL_KERNEL, POOL_PADDING   the window's side, and the padding on each side of the convolution's outputs

#include "tensor.h"

#define POOLED_SIZE(size) (((size) + 2 * POOL_PADDING - POOL_KERNEL) / 2 + 1)
#define POOLED_HEIGHT POOLED_SIZE(OUT_HEIGHT)
#define POOLED_WIDTH POOLED_SIZE(OUT_WIDTH)
#define POOLED_INDEX(n, k, y, x) \
  ((((n) * POOLED_HEIGHT + (y)) * POOLED_WIDTH + (x)) * OUTPUT_TENSOR_CHANNELS + (k))

// The convolution's row or column under a tap. One in the padding repeats its neighbour, which leaves the
// maximum as it is.
INLINE int under_pool(const int pooled, const int tap, const int size) {
  return clamp(2 * pooled + tap - POOL_PADDING, 0, size - 1);
}

// Unlike fmax, it keeps a NaN.
INLINE float greater_or_nan(const float a, const float b) { return a > b || isnan(a) ? a : b; }
