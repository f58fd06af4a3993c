// Batched GEMM M[t] = U[t] V[t] that skips the zeros of U (ZeroSkip; Park et al., CODES+ISSS 2016). A
// work-group takes one panel of V, which stays in the cache. The work-items of a subgroup share a row of U,
// each for its own tiles, so they skip the same zeros.
//
//   U: see sparse_rows.cl        V and M: see winograd/workspace.h
//
// SUBGROUP_ITEMS, SUBGROUPS   work-items in a subgroup, and subgroups in a work-group
// TILE_FILTERS                rows of U that a work-group's subgroups share out
// WORK_VECTORS                vectors of VECTOR tiles that a work-item keeps in registers
// STAGE                       the whole panel is copied to local memory first

#include "vector.h"
#include "winograd/workspace.h"

#define PANEL_VECTORS (SUBGROUP_ITEMS * WORK_VECTORS)

kernel VECTORISED __attribute__((reqd_work_group_size(SUBGROUP_ITEMS, SUBGROUPS, 1))) void sparse_gemm(
    global const float4* restrict u, global const ushort4* restrict columns,
    global const int* restrict counts, global const float* restrict v, global float* restrict m,
    SLICES_PARAMETER const int4 sizes) {
  const int item = get_local_id(0), subgroup = get_local_id(1);
  uint block = get_group_id(0);
  const int first_filter = peel(&block, CEIL_DIV(FILTERS, TILE_FILTERS)) * TILE_FILTERS;
  const int first_tile = peel(&block, TILE_PANELS) * PANEL_PIXELS, position = block;
  global const floatv* source = (global const floatv*)(v + (position * V_POSITION + first_tile * PADDED_K));

#if STAGE
  local floatv panel[PADDED_K * PANEL_VECTORS];
#pragma unroll 8
  for (int i = subgroup * SUBGROUP_ITEMS + item; i < PADDED_K * PANEL_VECTORS;
       i += SUBGROUP_ITEMS * SUBGROUPS)
    panel[i] = source[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  local const floatv* own = panel + item;
#else
  global const floatv* own = source + item;
#endif

  ROLLED for (int filter = first_filter + subgroup; filter < min(first_filter + TILE_FILTERS, FILTERS);
              filter += SUBGROUPS) {
    const int row = position * FILTERS + filter, first = row * (PADDED_K / 4), end = first + counts[row];
    float4 next_weights = u[first];
    ushort4 next_columns = columns[first];
    floatv accumulators[WORK_VECTORS];
    EACH (i, WORK_VECTORS) accumulators[i] = 0;

    ROLLED for (int at = first + 1; at <= end; ++at) {
      const float weight[4] = {next_weights.x, next_weights.y, next_weights.z, next_weights.w};
      const uint column[4] = {next_columns.x, next_columns.y, next_columns.z, next_columns.w};
      if (at < end) next_weights = u[at], next_columns = columns[at];
      EACH (j, 4)
        EACH (i, WORK_VECTORS)
          accumulators[i] =
              fma((floatv)weight[j], (own + column[j] * PANEL_VECTORS)[i * SUBGROUP_ITEMS], accumulators[i]);
    }
    global floatv* target =
        (global floatv*)(m + (position * M_POSITION + filter * PADDED_TILES + first_tile));
    EACH (i, WORK_VECTORS) target[i * SUBGROUP_ITEMS + item] = accumulators[i];
  }
}
