// The same GEMMs as winograd_gemm.cl without local memory, for CPUs. Each work-item has a whole tile to
// itself, and streams one narrow panel of U and one of V through its vector registers. A core runs a
// work-group's items one after another, so the work-group is the block that stays in its cache.
//
// BLOCK_ROWS, BLOCK_COLUMNS   panels of U and of V that a work-group covers

#define TILE_FILTERS WORK_FILTERS
#define TILE_PIXELS WORK_PIXELS
#define OPERANDS global

#include "gemm/register_tile.h"
#include "workspace.h"

kernel VECTORISED __attribute__((reqd_work_group_size(BLOCK_COLUMNS, BLOCK_ROWS, 1))) void winograd_gemm_cpu(
    global const float* restrict u, global const float* restrict v, global float* restrict m,
    SLICES_PARAMETER const int4 sizes) {
  uint block = get_group_id(0);
  const int row =
      peel(&block, CEIL_DIV(PADDED_FILTERS / WORK_FILTERS, BLOCK_ROWS)) * BLOCK_ROWS + get_local_id(1);
  const int column = peel(&block, CEIL_DIV(TILE_PANELS, BLOCK_COLUMNS)) * BLOCK_COLUMNS + get_local_id(0);
  const int first_filter = row * WORK_FILTERS, first_tile = column * WORK_PIXELS, position = block;
  if (first_filter >= PADDED_FILTERS || first_tile >= PADDED_TILES) return;

  u += position * U_POSITION + first_filter * PADDED_K;
  v += position * V_POSITION + first_tile * PADDED_K;
  Accumulators accumulators;
  const ThreadCoordinate thread = {0, 0};
  clear(&accumulators);
  ROLLED for (int k = 0; k < PADDED_K; k += UNROLL) {
    multiply(&accumulators, thread, u + k * WORK_FILTERS, WORK_FILTERS, v + k * WORK_PIXELS, WORK_PIXELS);
  }
  store_accumulators(&accumulators, thread,
                     m + (position * M_POSITION + first_filter * PADDED_TILES + first_tile), PADDED_TILES);
}
