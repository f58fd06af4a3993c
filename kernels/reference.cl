// The plain convolution that candidates are compared with: one work-item for each output.
// It shares no indexing with them, and takes every size as an argument, so it is built only once.
//
// The sums of each kernel row are added with Kahan's compensation, which keeps the error near one rounding
// however many channels there are.

#include "base.h"

kernel void reference(global const element* input, global const element* weights, global const element* bias,
                      global float* expected, const float2 range, const int4 in_size,
                      const int4 in_step,                        // (batch, channels, height, width)
                      const int4 out_size, const int4 out_step,  // likewise
                      const int2 taps, const int2 stride, const int2 dilation, const int2 padding,  // (y, x)
                      const int groups) {
  uint index = get_global_id(0);
  const int x = peel(&index, out_size.s3), y = peel(&index, out_size.s2), k = peel(&index, out_size.s1);
  const int n = index;
  if (n >= out_size.s0) return;

  const int channels = in_size.s1 / groups, first_channel = k / (out_size.s1 / groups) * channels;
  float sum = READ(bias, k), lost = 0;
  for (int c = 0; c < channels; ++c) {
    for (int r = 0; r < taps.s0; ++r) {
      const int in_y = y * stride.s0 + r * dilation.s0 - padding.s0;
      if (in_y < 0 || in_y >= in_size.s2) continue;
      const int in_row = n * in_step.s0 + (first_channel + c) * in_step.s1 + in_y * in_step.s2;
      const int kernel_row = ((k * channels + c) * taps.s0 + r) * taps.s1;
      float term = lost;
      for (int s = 0; s < taps.s1; ++s) {
        const int in_x = x * stride.s1 + s * dilation.s1 - padding.s1;
        if (in_x < 0 || in_x >= in_size.s3) continue;
        term = fma(READ(input, in_row + in_x * in_step.s3), READ(weights, kernel_row + s), term);
      }
      const float total = sum + term;
      lost = term - (total - sum);
      sum = total;
    }
  }
  expected[n * out_step.s0 + k * out_step.s1 + y * out_step.s2 + x * out_step.s3] =
      clamp(sum, range.x, range.y);
}
