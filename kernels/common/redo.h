// Keeps a NaN or an infinity from the outputs that do not depend on it, in a kernel that multiplies inputs by
// zero weights to fill its instructions. Such a product is NaN. So a work-item that has seen a sum which is
// not finite goes over its outputs again once they are stored, and computes each NaN from the definition.
//
// IS_OWN_PRODUCT   with split-K, whether a tap (t, r, s) and a channel belong to a split's partial sum

#include "epilogue.h"
#include "prologue.h"
#include "storage.h"
#include "window.h"

#ifndef IS_OWN_PRODUCT
#define IS_OWN_PRODUCT(split, t, r, s, channel) true
#endif

// The sum for output (y, x) of image n. It stops at a NaN, so a region of those costs little.
INLINE float defined_sum(global const element* input, global const element* weights,
                         PROLOGUE_PARAMETER const int n, const uint filter, const int y, const int x,
                         const int split, const int4 sizes) {
  float sum = 0;
  ROLLED for (uint k = 0; k < GROUP_CHANNELS * KERNEL_TAPS && !isnan(sum); ++k) {
    uint rest = k;
    const int own = peel(&rest, GROUP_CHANNELS), channel = filter / GROUP_FILTERS * GROUP_CHANNELS + own;
    const int tap = rest, s = peel(&rest, KERNEL_WIDTH), r = peel(&rest, KERNEL_HEIGHT), t = rest;
    const int in_y = y * STRIDE_Y - PAD_TOP + r * DILATION_Y, in_x = x * STRIDE_X - PAD_LEFT + s * DILATION_X;
    const int z = FIRST_Z(n) + t * DILATION_Z;
    if (!(IS_OWN_PRODUCT(split, t, r, s, own) & INSIDE(in_y, in_x) & INSIDE_Z(z))) continue;
    float value = read_input(input, INPUT_INDEX(n, channel, in_y, in_x) + SLICE_OFFSET(z));
#if PROLOGUE
    value = prologue_of(value, affine[SCALE_INDEX(n, channel)],
                        PROLOGUE_HAS_SHIFT ? affine[SHIFT_INDEX(n, channel)] : 0);
#endif
    sum = fma(value, READ(weights, (filter * GROUP_CHANNELS + own) * KERNEL_TAPS + tap), sum);
  }
  return sum;
}

INLINE void redo_output(global const element* input, global const element* weights,
                        PROLOGUE_PARAMETER const int n, const int filter, const int y, const int x,
                        OUTPUT_PARAMETERS, const int4 sizes) {
#ifdef POOL_KERNEL  // (y, x) then is a pooled pixel.
  output += POOLED_INDEX(n, filter, y, x);
  if (!isnan(READ(output, 0))) return;
  float largest = -INFINITY;
  ROLLED for (int tap = 0; tap < POOL_KERNEL * POOL_KERNEL && !isnan(largest); ++tap) {
    const int row = under_pool(y, tap / POOL_KERNEL, OUT_HEIGHT),
              column = under_pool(x, tap % POOL_KERNEL, OUT_WIDTH);
    const float sum = defined_sum(input, weights, PROLOGUE_ARGUMENT n, filter, row, column, 0, sizes);
    largest =
        greater_or_nan(largest, epilogue_activate(EPILOGUE_WITH_BIAS(sum, bias, filter), epilogue_constants));
  }
  store_aligned(output, &largest, 1);
#else
  const int index = OUTPUT_INDEX(n, filter, y, x);
  if (!isnan(READ(output, index))) return;
  const float sum = defined_sum(input, weights, PROLOGUE_ARGUMENT n, filter, y, x, 0, sizes);
  float held;
  EACH_EPILOGUE_PASS (pass) epilogue_pass_with_bias(pass, &held, &sum, filter, index, 1, OUTPUT_ARGUMENTS);
#endif
}
