// Winograd in one kernel, with no workspace (after Yan et al., PPoPP 2020).
//
// A work-group computes TILE_FILTERS filters × TILE_PIXELS Winograd tiles at every position, with the tiles
// numbered across the batch. Its work-items form subgroups of TILE_ITEMS, and each subgroup runs the GEMMs of
// WORK_POSITIONS positions. In each step along K, one work-item for each (k, tile) transforms a patch into
// local memory, and then prefetches its next patch while all of them multiply.
//
//   U      [filter tiles][PADDED_K][positions][TILE_FILTERS]
//   local  [BUFFERS] { U [UNROLL][positions][U_PITCH], V [UNROLL][V_K_PITCH: [positions][V_PITCH]] }
//          and for the output transform, M [positions][THREAD_ROWS][M_PITCH]
//
// BUFFERS   1 or 2. With one buffer, a step takes two barriers.
// U_FLOATS, BUFFER_FLOATS, LOCAL_FLOATS   the size of U in a buffer, of a buffer, and of all local memory
// See gemm/register_tile.h for the rest.

#define REUSE 1

#include "gemm/register_tile.h"
#include "patch.h"

#define SUBGROUPS (POSITIONS / WORK_POSITIONS)
#define ITEMS (SUBGROUPS * TILE_ITEMS)
#define K_STEPS (PADDED_K / UNROLL)
#define PATCHES CEIL_DIV(UNROLL* TILE_PIXELS, ITEMS)
#define OUTPUT_TASKS CEIL_DIV(THREAD_ROWS* TILE_PIXELS, ITEMS)

#include "fused_output.h"
#include "gemm/panel_copy.h"

#define STEP_WEIGHTS (UNROLL * POSITIONS * TILE_FILTERS)

// The work-items share `count` transforms, laid out as [count / TILE_PIXELS][TILE_PIXELS]. These macros tell
// which is a work-item's j-th.
#define TASK(j) ((uint)get_local_id(0) + (j) * ITEMS)
#define HAS_TASK(j, count) (((j) + 1) * ITEMS <= (count) || TASK(j) < (count))
#define TASK_TILE(j) (TASK(ITEMS % TILE_PIXELS ? (j) : 0) % TILE_PIXELS)
#define TASK_ROW(j) (TASK(j) / TILE_PIXELS)

typedef struct {
  float4 weights[PANEL_LOADS(STEP_WEIGHTS)];
  Patch patches[PATCHES];
} Prefetched;

INLINE void load_step(Prefetched* prefetched, INPUT_PARAMETER, global const float* u, const Strip* tiles,
                      const int step, const int4 sizes) {
  LOAD_PANEL(prefetched->weights, u + step * STEP_WEIGHTS, STEP_WEIGHTS)
  EACH (j, PATCHES) {
    if (HAS_TASK(j, UNROLL * TILE_PIXELS)) {
      load_patch(&prefetched->patches[j], input, tiles[j], step * UNROLL + TASK_ROW(j), sizes);
    }
  }
}

INLINE void store_step(local float* buffer, Prefetched* prefetched) {
  STORE_PANEL(buffer, prefetched->weights, STEP_WEIGHTS, TILE_FILTERS, U_PITCH - TILE_FILTERS)
  EACH (j, PATCHES) {
    if (!HAS_TASK(j, UNROLL * TILE_PIXELS)) continue;
    local float* v = buffer + U_FLOATS + TASK_ROW(j) * V_K_PITCH + TASK_TILE(j);
    transform_columns(&prefetched->patches[j]);
    EACH (y, POINTS_Y) {
      float positions[POINTS_X];
      transform_row(positions, &prefetched->patches[j], y);
      EACH (x, POINTS_X) v[(y * POINTS_X + x) * V_PITCH] = positions[x];
    }
  }
}

kernel VECTORISED __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void winograd_fused(
    INPUT_AND_WEIGHTS, global const float* restrict u, OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  local float memory[LOCAL_FLOATS] __attribute__((aligned(64)));

  uint block = get_group_id(0);
  const int first_filter = peel(&block, CEIL_DIV(FILTERS, TILE_FILTERS)) * TILE_FILTERS;
  const int first_tile = block * TILE_PIXELS;
  const int subgroup = (uint)get_local_id(0) / TILE_ITEMS;
  const ThreadCoordinate thread = thread_coordinate((uint)get_local_id(0) % TILE_ITEMS);
  u += first_filter * PADDED_K * POSITIONS;

  Strip tiles[PATCHES];
  EACH (j, PATCHES) tiles[j] = strip_at(first_tile + TASK_TILE(j), sizes);
  Accumulators accumulators[WORK_POSITIONS];
  EACH (p, WORK_POSITIONS) clear(&accumulators[p]);

  // The loads come last in each iteration, where no compiler can delay them towards their use.
  Prefetched prefetched;
  load_step(&prefetched, input, u, tiles, 0, sizes);
  store_step(memory, &prefetched);
  if (K_STEPS > 1) load_step(&prefetched, input, u, tiles, 1, sizes);
  barrier(CLK_LOCAL_MEM_FENCE);

  ROLLED for (int step = 0; step < K_STEPS; ++step) {
    local const float* full = memory + (step & (BUFFERS - 1)) * BUFFER_FLOATS;
    EACH (p, WORK_POSITIONS) {
      const int position = p * SUBGROUPS + subgroup;
      multiply(&accumulators[p], thread, full + position * U_PITCH, POSITIONS * U_PITCH,
               full + U_FLOATS + position * V_PITCH, V_K_PITCH);
    }
    if (BUFFERS == 1) barrier(CLK_LOCAL_MEM_FENCE);
    if (step + 1 < K_STEPS) store_step(memory + (~step & (BUFFERS - 1)) * BUFFER_FLOATS, &prefetched);
    if (step + 2 < K_STEPS) load_step(&prefetched, input, u, tiles, step + 2, sizes);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  float biases[WORK_FILTERS][OUTPUT_TASKS];
  EACH (i, WORK_FILTERS)
    EACH (j, OUTPUT_TASKS) {
      const ThreadCoordinate owner = {TASK_ROW(j), 0};
      biases[i][j] = READ(bias, min(first_filter + filter_of(owner, i), FILTERS - 1));
    }

  // The output transform needs all positions of a tile, which different subgroups hold. They are exchanged
  // through local memory, one filter of each work-item at a time.
  EACH (i, WORK_FILTERS) {
    if (i > 0) barrier(CLK_LOCAL_MEM_FENCE);
    EACH (p, WORK_POSITIONS)
      EACH (v, WORK_VECTORS) {
        const int row = (p * SUBGROUPS + subgroup) * THREAD_ROWS + thread.row;
        *(local floatv*)(memory + row * M_PITCH + pixel_of(thread, v * VECTOR)) = accumulators[p].at[i][v];
      }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH (j, OUTPUT_TASKS) {
      const ThreadCoordinate owner = {TASK_ROW(j), 0};
      const int filter = first_filter + filter_of(owner, i);
      const Strip tile = strip_at(first_tile + TASK_TILE(j), sizes);
      if (!HAS_TASK(j, THREAD_ROWS * TILE_PIXELS) || filter >= FILTERS || tile.n >= BATCH) continue;
      float products[POSITIONS], outputs[TILE_HEIGHT * TILE_WIDTH];
      EACH (position, POSITIONS)
        products[position] = memory[(position * THREAD_ROWS + owner.row) * M_PITCH + TASK_TILE(j)];
      transform_output(outputs, products);
      store_output_tile(outputs, biases[i][j], tile.n, filter, tile.top, tile.left, OUTPUT_ARGUMENTS, sizes);
    }
  }

  // Marked tiles are stored again now that the accumulators' registers are free: see missing_values.h.
  ROLLED for (int j = 0; j < OUTPUT_TASKS; ++j) {
    if (!HAS_TASK(j, THREAD_ROWS * TILE_PIXELS) || !isnan(memory[TASK_ROW(j) * M_PITCH + TASK_TILE(j)]))
      continue;
    const ThreadCoordinate owner = {TASK_ROW(j), 0};
    const Strip tile = strip_at(first_tile + TASK_TILE(j), sizes);
    ROLLED for (int i = 0; i < WORK_FILTERS; ++i)
        store_directly(input, weights, tile, first_filter + filter_of(owner, i), OUTPUT_ARGUMENTS, sizes);
  }
}
