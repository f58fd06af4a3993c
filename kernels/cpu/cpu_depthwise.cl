// Depthwise convolution on a CPU, in NHWC. A work-group takes one row of outputs, in runs of WORK_PIXELS
// pixels and a vector of channels. Each input is loaded once for all the taps of a run that read it.
//
//   packed  [vectors of channels][taps]

#include "lanes.h"
#include "common/window.h"

#define PATCH_WIDTH ((WORK_PIXELS - 1) * STRIDE_X + SPAN_WIDTH)

// Adds one row of the kernel. `row` is the input's first pixel in that row.
INLINE void add_row(floatv* sums, global const element* row, global const floatv* taps, const int left,
                    const int count, const int4 sizes) {
  EACH (column, PATCH_WIDTH) {
    const int x = left * STRIDE_X - PAD_LEFT + column;
    const floatv pixel = INSIDE(0, x) ? load_lanes(row + INPUT_INDEX(0, 0, 0, x), 1, count) : 0;
    EACH (i, WORK_PIXELS) {
      const int reach = column - i * STRIDE_X;
      if (reach < 0 || reach >= SPAN_WIDTH || reach % DILATION_X) continue;
      sums[i] = fma(pixel, taps[reach / DILATION_X], sums[i]);
    }
  }
}

CPU_KERNEL cpu_depthwise(global const element* restrict input, global const floatv* restrict packed,
                         OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  uint n = get_group_id(0);
  const int top = peel(&n, OUT_HEIGHT);
  ROLLED for (int left = 0; left < OUT_WIDTH; left += WORK_PIXELS) {
    ROLLED for (int channel = 0; channel < CHANNELS; channel += VECTOR) {
      const int count = CHANNELS % VECTOR ? CHANNELS - channel : VECTOR;
      floatv sums[WORK_PIXELS];
      EACH (i, WORK_PIXELS) sums[i] = 0;
      ROLLED for (int r = 0; r < KERNEL_HEIGHT; ++r) {
        const int y = top * STRIDE_Y - PAD_TOP + r * DILATION_Y;
        if (!INSIDE(y, 0)) continue;
        EACH_DEPTH_TAP (t, z, n) {
          if (!INSIDE_Z(z)) continue;
          const int kernel_row = (channel / VECTOR * KERNEL_DEPTH + t) * KERNEL_HEIGHT + r;
          add_row(sums, input + (INPUT_INDEX((int)n, channel, y, 0) + SLICE_OFFSET(z)),
                  packed + kernel_row * KERNEL_WIDTH, left, count, sizes);
        }
      }
      const floatv biases = load_lanes(bias + channel, 1, count);
      EACH (i, WORK_PIXELS) {
        if (left + i >= OUT_WIDTH) continue;
        const int index = OUTPUT_INDEX((int)n, channel, top, left + i);
        finish_channels(sums[i] + biases, index, count, OUTPUT_ARGUMENTS, sizes);
      }
    }
  }
}
