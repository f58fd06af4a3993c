// Convolution on a CPU: a work-group copies the im2col rows of a block of pixels into its scratch, which
// stays in the core's cache, and multiplies them by the panels of weights.
//
//   scratch   sums [TILE_PIXELS][PANEL_FILTERS], then rows [TILE_PIXELS][PITCH]
//
// IN_PLACE   the input already is the matrix of rows, so none is copied

#include "lanes.h"
#include "panel.h"
#include "schedule.h"
#include "common/window.h"

#define PIXELS (BATCH * OUT_HEIGHT * OUT_WIDTH)

// Copies `count` elements that lie `step` apart.
INLINE void copy_run(global float* to, global const element* from, const int step, const int count) {
  if (step == 1 && count >= VECTOR) {
    for (int i = 0; i < count; i += VECTOR) {
      const int at = LESSER(i, count - VECTOR);
      JOIN(vstore, VECTOR)(LOAD_VECTOR(from + at), 0, to + at);
    }
  } else {
    for (int i = 0; i < count; ++i) to[i] = READ(from, i * step);
  }
}

// K runs over [taps][channels]. The padding's zeros may reach a vector past their tap, which PITCH allows
// for.
INLINE void pack_row(global float* row, global const element* input, const int group, uint pixel,
                     const int4 sizes) {
  const int left = peel(&pixel, OUT_WIDTH) * STRIDE_X - PAD_LEFT;
  const int top = peel(&pixel, OUT_HEIGHT) * STRIDE_Y - PAD_TOP;
  const bool adjacent_taps = NHWC && GROUP_CHANNELS == INPUT_TENSOR_CHANNELS && DILATION_X == 1;
  input += INPUT_INDEX((int)pixel, group * GROUP_CHANNELS, 0, 0);
  ROLLED for (int r = 0; r < KERNEL_HEIGHT; ++r, row += KERNEL_WIDTH * GROUP_CHANNELS) {
    const int y = top + r * DILATION_Y;
    if (adjacent_taps && INSIDE(y, left) && left >= 0 && left + KERNEL_WIDTH <= WIDTH) {
      copy_run(row, input + INPUT_INDEX(0, 0, y, left), 1, KERNEL_WIDTH * CHANNELS);
      continue;
    }
    ROLLED for (int s = 0; s < KERNEL_WIDTH; ++s) {
      const int x = left + s * DILATION_X;
      global float* to = row + s * GROUP_CHANNELS;
      if (INSIDE(y, x)) {
        copy_run(to, input + INPUT_INDEX(0, 0, y, x), INPUT_INDEX(0, 1, 0, 0), GROUP_CHANNELS);
      } else {
        for (int c = 0; c < GROUP_CHANNELS; c += VECTOR) JOIN(vstore, VECTOR)((floatv)0, 0, to + c);
      }
    }
  }
}

// Packs a whole row, from one slice of the input for each tap along the depth.
INLINE void pack_slices(global float* row, global const element* input, const int group, const uint pixel,
                        const int4 sizes) {
  const int length = KERNEL_HEIGHT * KERNEL_WIDTH * GROUP_CHANNELS;
  EACH_DEPTH_TAP (t, z, pixel / (OUT_HEIGHT * OUT_WIDTH)) {
    if (INSIDE_Z(z)) {
      pack_row(row + t * length, input + SLICE_OFFSET(z), group, pixel, sizes);
    } else {
      for (int k = 0; k < length; k += VECTOR) JOIN(vstore, VECTOR)((floatv)0, 0, row + t * length + k);
    }
  }
}

INLINE void finish_block(global const floatv* sums, const Task task, OUTPUT_PARAMETERS, const int4 sizes) {
  const int filter = task.group * GROUP_FILTERS + task.panel * PANEL_FILTERS;
  const int count =
      GROUP_FILTERS % PANEL_FILTERS ? GROUP_FILTERS - task.panel * PANEL_FILTERS : PANEL_FILTERS;
  floatv biases[PANEL_VECTORS];
  EACH (v, PANEL_VECTORS) biases[v] = load_lanes(bias + filter + v * VECTOR, 1, count - v * VECTOR);
  ROLLED for (int row = 0; row < task.rows; ++row) {
    uint pixel = task.first_row + row;
    const int in_image = peel(&pixel, OUT_HEIGHT * OUT_WIDTH);
    EACH (v, PANEL_VECTORS) {
      const int index = OUTPUT_INDEX((int)pixel, filter + v * VECTOR, 0, in_image);
      finish_channels(sums[row * PANEL_VECTORS + v] + biases[v], index, count - v * VECTOR, OUTPUT_ARGUMENTS,
                      sizes);
    }
  }
}

CPU_KERNEL cpu_gemm(global const element* restrict input, global const floatv* restrict packed,
                    global float* restrict scratch, OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  scratch += get_group_id(0) * SCRATCH_FLOATS;
  global floatv* sums = (global floatv*)scratch;
  global float* rows = scratch + TILE_PIXELS * PANEL_FILTERS;

  const uint first = first_task(get_group_id(0), PIXELS), end = first_task(get_group_id(0) + 1, PIXELS);
  ROLLED for (uint index = first; index < end; ++index) {
    const Task task = task_at(index, PIXELS);
    global const floatv* panel = packed + (task.group * PANELS + task.panel) * PADDED_K * PANEL_VECTORS;
#if IN_PLACE
    multiply_panel(sums, input + task.first_row * INPUT_TENSOR_CHANNELS + task.group * GROUP_CHANNELS,
                   INPUT_TENSOR_CHANNELS, panel, task.rows);
#else
    if (index == first || task.panel == 0) {
      ROLLED for (int row = 0; row < task.rows; ++row)
          pack_slices(rows + row * PITCH, input, task.group, task.first_row + row, sizes);
    }
    multiply_panel(sums, rows, PITCH, panel, task.rows);
#endif
    finish_block(sums, task, OUTPUT_ARGUMENTS, sizes);
  }
}
