// Input transform V = Bᵀ d B. A work-item takes one phase of a strip of tiles.
//
// INPUT_STRIPS, INPUT_DEPTH   a work-group's extent along strips and phases
// REUSE                       tiles in a strip

#include "winograd_patch.h"
#include "winograd_scratch.h"

kernel __attribute__((reqd_work_group_size(INPUT_STRIPS, INPUT_DEPTH, 1))) void winograd_input(
    INPUT_PARAMETER, global float* restrict transformed, const int4 sizes) {
  uint block = get_group_id(0);
  const uint strip =
      peel(&block, CEIL_DIV(PADDED_TILES / REUSE, INPUT_STRIPS)) * INPUT_STRIPS + get_local_id(0);
  const int depth = block * INPUT_DEPTH + get_local_id(1);
  const uint tile = strip * REUSE;
  if (tile >= PADDED_TILES || depth >= PADDED_DEPTH) return;

  Patch patch;
  load_patch(&patch, input, strip_at(strip, sizes), depth, sizes);
  transform_columns(&patch);

  transformed += (tile / PANEL_PIXELS * PADDED_DEPTH + depth) * PANEL_PIXELS + tile % PANEL_PIXELS;
  EACH (y, POINTS_Y) {
    float positions[POINTS_X * REUSE];
    transform_row(positions, &patch, y);
    EACH (x, POINTS_X) {
      STORE_RUN_TO(global, transformed + (y * POINTS_X + x) * V_POSITION, positions + x * REUSE, REUSE)
    }
  }
}
