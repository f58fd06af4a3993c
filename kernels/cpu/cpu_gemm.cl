// Convolution on a CPU: a work-group copies the im2col rows of a block of pixels into its scratch, which
// stays in the core's cache, and multiplies them by the panels of weights.
//
//   scratch   sums [TILE_PIXELS][PANEL_FILTERS], then rows [TILE_PIXELS][PITCH], all in words: see words.h
//
// IN_PLACE   the input already is the matrix of rows, so none is copied

#include "lanes.h"
#include "panel.h"
#include "schedule.h"
#include "common/prologue.h"
#include "common/storage.h"
#include "common/window.h"

#define PIXELS (BATCH * OUT_HEIGHT * OUT_WIDTH)

#if WORD_VALUES == 4
typedef wordv __attribute__((aligned(1), may_alias)) UnalignedWords;
#endif

#define STORE_PADDING(to) JOIN(vstore, VECTOR)((JOIN(VALUE, VECTOR))padding, 0, to)

// The last vector overlaps the one before it.
#define COPY_VECTORS(n)              \
  for (int i = 0; i < count; i += n) \
  JOIN(vstore, n)(LOAD_PIXELS(VALUE, n, from + LESSER(i, count - n)), 0, to + LESSER(i, count - n))

// Copies `count` elements that lie `step` apart.
INLINE void copy_run(global Value* to, global const element* from, const int step, const int count) {
#if WORD_VALUES == 4  // Bytes fill a register only as words.
  if (step == 1 && count >= 4 * VECTOR) {
    for (int i = 0; i < count; i += 4 * VECTOR) {
      const int at = LESSER(i, count - 4 * VECTOR);
      *(global UnalignedWords*)(to + at) = *(global const UnalignedWords*)(from + at) ^ as_int(FLIPPED(0));
    }
    return;
  }
#endif
  if (step == 1 && count >= VECTOR) {
    COPY_VECTORS(VECTOR);
  } else if (step == 1 && count >= 4) {
    COPY_VECTORS(4);
  } else {
    for (int i = 0; i < count; ++i) to[i] = TO_VALUE(READ(from, i * step));
  }
}

// K runs over [taps][channels]. A copy may reach a vector past its tap, which PITCH allows
// for.
INLINE void pack_row(global Value* row, global const element* input, const int group, uint pixel,
                     const Value padding, const int4 sizes) {
  const int left = peel(&pixel, OUT_WIDTH) * STRIDE_X - PAD_LEFT;
  const int top = peel(&pixel, OUT_HEIGHT) * STRIDE_Y - PAD_TOP;
  // Where a tap does not fill a register, a row of the window is copied at once.
  const bool adjacent_taps =
      NHWC && GROUP_CHANNELS == INPUT_TENSOR_CHANNELS && DILATION_X == 1 && CHANNELS < VECTOR * WORD_VALUES;
  input += INPUT_INDEX((int)pixel, group * GROUP_CHANNELS, 0, 0);
  const int run = GREATER(KERNEL_WIDTH * CHANNELS, VECTOR);
  if (adjacent_taps && top >= 0 && top + SPAN_HEIGHT <= HEIGHT && left >= 0 &&
      left + CEIL_DIV(run, CHANNELS) <= WIDTH) {
    for (int r = 0; r < KERNEL_HEIGHT; ++r, row += KERNEL_WIDTH * CHANNELS)
      copy_run(row, input + INPUT_INDEX(0, 0, top + r * DILATION_Y, left), 1, run);
    return;
  }
  ROLLED for (int r = 0; r < KERNEL_HEIGHT; ++r, row += KERNEL_WIDTH * GROUP_CHANNELS) {
    const int y = top + r * DILATION_Y;
    ROLLED for (int s = 0; s < KERNEL_WIDTH; ++s) {
      const int x = left + s * DILATION_X;
      global Value* to = row + s * GROUP_CHANNELS;
      if (INSIDE(y, x)) {
        copy_run(to, input + INPUT_INDEX(0, 0, y, x), INPUT_INDEX(0, 1, 0, 0), GROUP_CHANNELS);
      } else {
        for (int c = 0; c < GROUP_CHANNELS; c += VECTOR) STORE_PADDING(to + c);
      }
    }
  }
}

#if PROLOGUE
// The row of a pointwise layer in NHWC. Its last vector overlaps the one before it.
INLINE void pack_through_prologue(global float* row, global const element* input, global const float* affine,
                                  const int pixel, const int4 sizes) {
  const int image = pixel / (HEIGHT * WIDTH);
#pragma unroll 4
  for (int i = 0; i < CHANNELS; i += VECTOR) {
    const int c = LESSER(i, CHANNELS - VECTOR);
    const floatv scales = JOIN(vload, VECTOR)(0, affine + SCALE_INDEX(image, c));
    const floatv shifts = PROLOGUE_HAS_SHIFT ? JOIN(vload, VECTOR)(0, affine + SHIFT_INDEX(image, c)) : 0;
    const floatv values = LOAD_VECTOR(input + pixel * INPUT_TENSOR_CHANNELS + c);
    JOIN(vstore, VECTOR)(prologue_activate(scaled_and_shifted(values, scales, shifts)), 0, row + c);
  }
}
#endif

// Packs a whole row, from one slice of the input for each tap along the depth.
INLINE void pack_slices(global Value* row, global const element* input, const int group, const uint pixel,
                        const Value padding, const int4 sizes) {
  const int length = KERNEL_HEIGHT * KERNEL_WIDTH * GROUP_CHANNELS;
  EACH_DEPTH_TAP (t, z, pixel / (OUT_HEIGHT * OUT_WIDTH)) {
    if (INSIDE_Z(z)) {
      pack_row(row + t * length, input + SLICE_OFFSET(z), group, pixel, padding, sizes);
    } else {
      for (int k = 0; k < length; k += VECTOR) STORE_PADDING(row + t * length + k);
    }
  }
}

// Whether a panel's vector holds any filter.
#define HAS_FILTERS(panel, v) \
  ((v) * VECTOR + (PANELS - 1) * PANEL_FILTERS < GROUP_FILTERS || (panel) < PANELS - 1)

// The index of a row's first filter. In NHWC, the images of a batch are one tall image.
INLINE int output_index(const Task task, const int row, const int4 sizes) {
  uint pixel = task.first_row + row;
  if (OUTPUT_REORDERED) return OUTPUT_INDEX(0, 0, pixel / OUT_WIDTH, pixel % OUT_WIDTH);
  const int in_image = NHWC ? pixel : peel(&pixel, OUT_HEIGHT * OUT_WIDTH);
  return OUTPUT_INDEX(NHWC ? 0 : (int)pixel, 0, 0, in_image);
}

INLINE void finish_step(global const wordv* sums, const Task task, const int first, OUTPUT_PARAMETERS,
                        const int4 sizes) {
  const int filter = task.panel * PANEL_FILTERS;
  Biases biases[PANEL_VECTORS];
  EACH (v, PANEL_VECTORS) {
    const int at = filter + (HAS_FILTERS(task.panel, v) ? v * VECTOR : 0);
    biases[v] = load_biases(bias, task.group * GROUP_FILTERS + at, LANES_AT(at, GROUP_FILTERS));
  }
  ROLLED for (int row = first; row < LESSER(first + WORK_PIXELS, task.rows); ++row) {
    const long index = output_index(task, row, sizes);
    EACH (v, PANEL_VECTORS) {
      if (!HAS_FILTERS(task.panel, v)) break;
      finish_channels(with_biases(sums[row * PANEL_VECTORS + v], biases[v]),
                      index + OUTPUT_INDEX(0, task.group * GROUP_FILTERS + filter + v * VECTOR, 0, 0),
                      LANES_AT(filter + v * VECTOR, GROUP_FILTERS), OUTPUT_ARGUMENTS, sizes);
    }
  }
}

CPU_KERNEL cpu_gemm(global const element* restrict input, global const wordv* restrict packed,
                    global word* restrict scratch, OUTPUT_PARAMETERS,
                    PROLOGUE_PARAMETER SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  scratch += get_group_id(0) * SCRATCH_FLOATS;
  global wordv* sums = (global wordv*)scratch;
  global word* rows = scratch + TILE_PIXELS * PANEL_FILTERS;

  const uint first = first_task(get_group_id(0), PIXELS), end = first_task(get_group_id(0) + 1, PIXELS);
  ROLLED for (uint index = first; index < end; ++index) {
    const Task task = task_at(index, PIXELS);
    global const wordv* panel = packed + (task.group * PANELS + task.panel) * PADDED_K * PANEL_VECTORS;
#if IN_PLACE
    const int pitch = INPUT_TENSOR_CHANNELS / WORD_VALUES;
    rows = (global word*)(input + task.first_row * INPUT_TENSOR_CHANNELS + task.group * GROUP_CHANNELS);
#else
    const int pitch = PITCH;
    if (index == first || task.panel == 0) {
      ROLLED for (int row = 0; row < task.rows; ++row) {
#if PROLOGUE
        pack_through_prologue(rows + row * PITCH, input, affine, task.first_row + row, sizes);
#else
        pack_slices((global Value*)(rows + row * PITCH), input, task.group, task.first_row + row,
                    PADDING_VALUE(bias), sizes);
#endif
      }
    }
#endif
    EACH_STEP(k, row, task.rows) {
      multiply_step(sums, rows, pitch, panel, task.rows, k, row);
      if (k + TILE_K >= PADDED_K) finish_step(sums, task, row, OUTPUT_ARGUMENTS, sizes);
    }
  }
}
