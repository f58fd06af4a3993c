// Depthwise convolution on a CPU, in NHWC. A task is one row of outputs for a part of the channels, and each
// work-group takes an equal run of the tasks. A row is computed in runs of WORK_PIXELS pixels and a vector of
// channels. Each input is loaded once for all the taps of a run that read it.
//
//   packed  [vectors of channels][taps]
//
// CHANNEL_PARTS      more than 1 where the cores share the channels out rather than the rows
// LAST_PANEL_START   the last vector's first channel. It overlaps the one before, so that it is whole.

#include "lanes.h"
#include "common/window.h"

#define VECTORS CEIL_DIV(CHANNELS, VECTOR)
#define LANES LESSER(CHANNELS, VECTOR)
#define PATCH_WIDTH ((WORK_PIXELS - 1) * STRIDE_X + SPAN_WIDTH)

// Adds one row of the kernel. `row` is the input's first pixel in that row.
INLINE void add_row(wordv* sums, global const element* row, global const wordv* taps, const int left,
                    const wordv padding, const int4 sizes) {
  EACH (column, PATCH_WIDTH) {
    const int x = left * STRIDE_X - PAD_LEFT + column;
    const wordv pixel = INSIDE(0, x) ? load_channels(row + INPUT_INDEX(0, 0, 0, x), LANES) : padding;
    EACH (i, WORK_PIXELS) {
      const int reach = column - i * STRIDE_X;
      if (reach < 0 || reach >= SPAN_WIDTH || reach % DILATION_X) continue;
      sums[i] = multiply_add(pixel, taps[reach / DILATION_X], sums[i]);
    }
  }
}

// One run of pixels, for one vector of channels.
INLINE void convolve_run(global const element* input, global const wordv* packed, const int n, const int top,
                         const int left, const int v, OUTPUT_PARAMETERS, const int4 sizes) {
  const wordv padding = PADDING_VALUE(bias);
  wordv sums[WORK_PIXELS];
  EACH (i, WORK_PIXELS) sums[i] = 0;
  const int channel = min(v * VECTOR, LAST_PANEL_START);
  packed += v * KERNEL_TAPS;
  ROLLED for (int r = 0; r < KERNEL_HEIGHT; ++r) {
    const int y = top * STRIDE_Y - PAD_TOP + r * DILATION_Y;
    if (!INSIDE(y, 0)) {
      add_padding(sums, WORK_PIXELS, packed + r * KERNEL_WIDTH, padding);
      continue;
    }
    EACH_DEPTH_TAP (t, z, n) {
      if (!INSIDE_Z(z)) continue;
      add_row(sums, input + (INPUT_INDEX(n, channel, y, 0) + SLICE_OFFSET(z)),
              packed + (t * KERNEL_HEIGHT + r) * KERNEL_WIDTH, left, padding, sizes);
    }
  }
  const Biases biases = load_biases(bias, channel, LANES);
  const long index = OUTPUT_INDEX(n, channel, top, left);
  EACH (i, WORK_PIXELS) {
    if (OUT_WIDTH % WORK_PIXELS && left + i >= OUT_WIDTH) break;
    finish_channels(with_biases(sums[i], biases), index + OUTPUT_INDEX(0, 0, 0, i), LANES, OUTPUT_ARGUMENTS,
                    sizes);
  }
}

CPU_KERNEL cpu_depthwise(global const element* restrict input, global const wordv* restrict packed,
                         OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  const ulong tasks = CHANNEL_PARTS * BATCH * OUT_HEIGHT;
  const uint end = (get_group_id(0) + 1) * tasks / get_num_groups(0);
  ROLLED for (uint task = get_group_id(0) * tasks / get_num_groups(0); task < end; ++task) {
    uint part = task;
    const int top = peel(&part, OUT_HEIGHT), n = peel(&part, BATCH);
    ROLLED for (int left = 0; left < OUT_WIDTH; left += WORK_PIXELS) {
      ROLLED for (int v = part * VECTORS / CHANNEL_PARTS; v < (part + 1) * VECTORS / CHANNEL_PARTS; ++v)
          convolve_run(input, packed, n, top, left, v, OUTPUT_ARGUMENTS, sizes);
    }
  }
}
