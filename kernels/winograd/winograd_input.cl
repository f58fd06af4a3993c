// Input transform V = Bᵀ d B. A work-item takes one k of a strip of tiles.
//
// INPUT_STRIPS, INPUT_K   the work-group's size along the strips and along K
// REUSE                   tiles in a strip

#include "patch.h"
#include "workspace.h"

kernel __attribute__((reqd_work_group_size(INPUT_STRIPS, INPUT_K, 1))) void winograd_input(
    INPUT_PARAMETER, global float* restrict transformed, SLICES_PARAMETER const int4 sizes) {
  ENTER_INPUT;
  uint block = get_group_id(0);
  const uint strip =
      peel(&block, CEIL_DIV(PADDED_TILES / REUSE, INPUT_STRIPS)) * INPUT_STRIPS + get_local_id(0);
  const int k = block * INPUT_K + get_local_id(1);
  const uint tile = strip * REUSE;
  if (tile >= PADDED_TILES || k >= PADDED_K) return;

  Patch patch;
  load_patch(&patch, input, strip_at(strip, sizes), k, sizes);
  transform_columns(&patch);

  transformed += (tile / PANEL_PIXELS * PADDED_K + k) * PANEL_PIXELS + tile % PANEL_PIXELS;
  EACH (y, POINTS_Y) {
    float positions[POINTS_X * REUSE];
    transform_row(positions, &patch, y);
    EACH (x, POINTS_X) {
      STORE_ALIGNED(global, transformed + (y * POINTS_X + x) * V_POSITION, positions + x * REUSE, REUSE)
    }
  }
}
