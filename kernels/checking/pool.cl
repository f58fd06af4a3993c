// Max pooling in NHWC, at a stride of 2. `size` is the height and the width before it and after it, and
// `numbers` are (pooled elements, filters, the window's side, its padding).

#include "base.h"

kernel void reference_pool(global const float* unpooled, global float* expected, const int4 size,
                           const int4 numbers) {
  uint n = get_global_id(0);
  if (n >= numbers.s0) return;
  const int filter = peel(&n, numbers.s1);
  const int left = 2 * peel(&n, size.s3) - numbers.s3, top = 2 * peel(&n, size.s2) - numbers.s3;
  float largest = -INFINITY;
  for (int y = max(top, 0); y < min(top + numbers.s2, size.s0); ++y)
    for (int x = max(left, 0); x < min(left + numbers.s2, size.s1); ++x)
      largest = fmax(largest, unpooled[((n * size.s0 + y) * size.s1 + x) * numbers.s1 + filter]);
  expected[get_global_id(0)] = largest;
}
