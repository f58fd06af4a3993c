// Winograd convolution on a CPU, in one kernel. A work-group transforms a block of tiles into its scratch,
// which stays in the core's cache. For each panel of filters it then runs the GEMMs of all positions, and
// transforms their results. The transforms take a vector of channels at a time.
//
//   scratch   M [positions][M_POSITION], then V [positions][V_POSITION]
//   u         [panels][positions][PADDED_K][PANEL_FILTERS]

#define REUSE 1
#define DIRECT_SUM floatv

#include "lanes.h"
#include "panel.h"
#include "schedule.h"
#include "common/storage.h"
#include "common/window.h"
#include "winograd/missing_values.h"

#define TILES (BATCH * CEIL_DIV(OUT_HEIGHT, TILE_HEIGHT) * CEIL_DIV(OUT_WIDTH, TILE_WIDTH))

// V = Bᵀ d B, for the vector of channels from `channel` on.
INLINE void transform_input(global floatv* v, global const element* input, const Strip tile,
                            const int channel, const int4 sizes) {
  const int count = LANES_AT(channel, CHANNELS);
  floatv patch[POINTS_Y * POINTS_X];
  JOIN(int, VECTOR) largest = 0;  // as bits, among which a NaN's are the largest
  ROLLED for (int x = 0; x < POINTS_X; ++x) {
    floatv column[POINTS_Y];
    const int top = tile.top - PAD_TOP, at = tile.left + x - PAD_LEFT;
    global const element* window = input + WINDOW_INDEX(tile.n, channel, top, at);
    EACH (y, POINTS_Y) {
      global const element* from = window + TAP_OFFSET(0, top, at, y, 0);
      column[y] = INSIDE(top + y, at) ? load_lanes(from, INPUT_INDEX(0, 1, 0, 0), count) : 0;
      largest = max(largest, JOIN(as_int, VECTOR)(fabs(column[y])));
    }
    input_y(column, 1, patch + x, POINTS_X);
  }
  patch[0] = largest < as_int(LEAST_FILL_VALUE) ? patch[0] : (floatv)NAN;  // the mark of missing_values.h
  ROLLED for (int y = 0; y < POINTS_Y; ++y) {
    floatv row[POINTS_X];
    input_x(patch + y * POINTS_X, 1, row, 1);
    EACH (x, POINTS_X) v[(y * POINTS_X + x) * (V_POSITION / VECTOR)] = row[x];
  }
}

// y = Aᵀ M A and the epilogue, for the vector of filters from `filter` on.
INLINE void transform_output(global const floatv* m, INPUT_AND_WEIGHTS, const Strip tile, const int filter,
                             OUTPUT_PARAMETERS, const int4 sizes) {
  const int count = LANES_AT(filter, FILTERS);
  const Biases biases = load_biases(bias, filter, count);
  if (isnan((*m).s0)) {
    floatv sums[TILE_HEIGHT * TILE_WIDTH];
    convolve_directly(sums, input, weights, tile, filter, sizes);
    ROLLED for (int y = 0; y < LESSER(TILE_HEIGHT, OUT_HEIGHT - tile.top); ++y)
        ROLLED for (int x = 0; x < LESSER(TILE_WIDTH, OUT_WIDTH - tile.left); ++x) {
      const int index = OUTPUT_INDEX(tile.n, filter, tile.top + y, tile.left + x);
      finish_channels(with_biases(sums[y * TILE_WIDTH + x], biases), index, count, OUTPUT_ARGUMENTS, sizes);
    }
    return;
  }
  floatv columns[TILE_HEIGHT * POINTS_X];
  ROLLED for (int x = 0; x < POINTS_X; ++x) {
    floatv column[POINTS_Y];
    EACH (y, POINTS_Y) column[y] = m[(y * POINTS_X + x) * (M_POSITION / VECTOR)];
    output_y(column, 1, columns + x, POINTS_X);
  }
  ROLLED for (int y = 0; y < LESSER(TILE_HEIGHT, OUT_HEIGHT - tile.top); ++y) {
    floatv row[TILE_WIDTH];
    output_x(columns + y * POINTS_X, 1, row, 1);
    const long index = OUTPUT_INDEX(tile.n, filter, tile.top + y, tile.left);
    EACH (x, TILE_WIDTH) {
      if (OUT_WIDTH % TILE_WIDTH && tile.left + x >= OUT_WIDTH) break;
      finish_channels(with_biases(row[x], biases), index + OUTPUT_INDEX(0, 0, 0, x), count, OUTPUT_ARGUMENTS,
                      sizes);
    }
  }
}

CPU_KERNEL cpu_winograd(INPUT_AND_WEIGHTS, global const floatv* restrict u, global float* restrict scratch,
                        OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  global float* m = scratch + get_group_id(0) * SCRATCH_FLOATS;
  global float* v = m + POSITIONS * M_POSITION;

  const uint first = first_task(get_group_id(0), TILES), end = first_task(get_group_id(0) + 1, TILES);
  ROLLED for (uint index = first; index < end; ++index) {
    const Task task = task_at(index, TILES);
    if (index == first || task.panel == 0) {
      ROLLED for (int row = 0; row < task.rows; ++row) {
        const Strip tile = strip_at(task.first_row + row, sizes);
        ROLLED for (int channel = 0; channel < CHANNELS; channel += VECTOR)
            transform_input((global floatv*)(v + row * PITCH + channel), input, tile, channel, sizes);
      }
    }
    ROLLED for (int position = 0; position < POSITIONS; ++position) {
      multiply_panel((global floatv*)(m + position * M_POSITION), v + position * V_POSITION, PITCH,
                     u + (task.panel * POSITIONS + position) * PADDED_K * PANEL_VECTORS, task.rows);
    }
    const int filter = task.panel * PANEL_FILTERS;
    ROLLED for (int row = 0; row < task.rows; ++row) {
      const Strip tile = strip_at(task.first_row + row, sizes);
      ROLLED for (int i = 0; i < LESSER(PANEL_FILTERS, FILTERS - filter); i += VECTOR)
          transform_output((global floatv*)(m + row * PANEL_FILTERS + i), input, weights, tile, filter + i,
                           OUTPUT_ARGUMENTS, sizes);
    }
  }
}
