// Depthwise convolution on a CPU, in NHWC. A work-group takes one row of outputs, in runs of WORK_PIXELS
// pixels and a vector of channels. Each input is loaded once for all the taps of a run that read it.
//
//   packed  [vectors of channels][taps]

#include "lanes.h"
#include "common/window.h"

#define PATCH_WIDTH ((WORK_PIXELS - 1) * STRIDE_X + SPAN_WIDTH)

// Adds one row of the kernel. `row` is the input's first pixel in that row.
INLINE void add_row(wordv* sums, global const element* row, global const wordv* taps, const int left,
                    const int count, const wordv padding, const int4 sizes) {
  EACH (column, PATCH_WIDTH) {
    const int x = left * STRIDE_X - PAD_LEFT + column;
    const wordv pixel = INSIDE(0, x) ? load_channels(row + INPUT_INDEX(0, 0, 0, x), count) : padding;
    EACH (i, WORK_PIXELS) {
      const int reach = column - i * STRIDE_X;
      if (reach < 0 || reach >= SPAN_WIDTH || reach % DILATION_X) continue;
      sums[i] = multiply_add(pixel, taps[reach / DILATION_X], sums[i]);
    }
  }
}

// The same for a row of padding, which is not zero in a quantised layer.
INLINE void add_padding(wordv* sums, global const wordv* taps, const wordv padding) {
#ifdef QUANTIZED
  wordv total = 0;
  EACH (s, KERNEL_WIDTH) total = multiply_add(padding, taps[s], total);
  EACH (i, WORK_PIXELS) sums[i] += total;
#endif
}

CPU_KERNEL cpu_depthwise(global const element* restrict input, global const wordv* restrict packed,
                         OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  const wordv padding = PADDING_VALUE(bias);
  uint n = get_group_id(0);
  const int top = peel(&n, OUT_HEIGHT);
  ROLLED for (int left = 0; left < OUT_WIDTH; left += WORK_PIXELS) {
    ROLLED for (int channel = 0; channel < CHANNELS; channel += VECTOR) {
      const int count = CHANNELS % VECTOR ? CHANNELS - channel : VECTOR;
      wordv sums[WORK_PIXELS];
      EACH (i, WORK_PIXELS) sums[i] = 0;
      ROLLED for (int r = 0; r < KERNEL_HEIGHT; ++r) {
        const int y = top * STRIDE_Y - PAD_TOP + r * DILATION_Y;
        if (!INSIDE(y, 0)) {
          add_padding(sums, packed + (channel / VECTOR * KERNEL_HEIGHT + r) * KERNEL_WIDTH, padding);
          continue;
        }
        EACH_DEPTH_TAP (t, z, n) {
          if (!INSIDE_Z(z)) continue;
          const int kernel_row = (channel / VECTOR * KERNEL_DEPTH + t) * KERNEL_HEIGHT + r;
          add_row(sums, input + (INPUT_INDEX((int)n, channel, y, 0) + SLICE_OFFSET(z)),
                  packed + kernel_row * KERNEL_WIDTH, left, count, padding, sizes);
        }
      }
      const Biases biases = load_biases(bias, channel, count);
      EACH (i, WORK_PIXELS) {
        if (left + i >= OUT_WIDTH) continue;
        const int index = OUTPUT_INDEX((int)n, channel, top, left + i);
        finish_channels(with_biases(sums[i], biases), index, count, OUTPUT_ARGUMENTS, sizes);
      }
    }
  }
}
