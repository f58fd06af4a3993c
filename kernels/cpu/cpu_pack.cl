// The packing of common/pack_weights.cl, for a product on a CPU, where it is part of every call. A work-item
// transposes a block, since one for each element would spend most of its time on finding its place.
//
//   weights  [groups][group filters][PADDED_K]
//   packed   [groups][panels][PADDED_K][PANEL_FILTERS]
//
// BLOCK_K   values of k in a block

#include "vector.h"

#define GROUP_FILTERS (FILTERS / GROUPS)
#define PANELS CEIL_DIV(GROUP_FILTERS, PANEL_FILTERS)

kernel VECTORISED void cpu_pack(global const element* restrict weights, global float* restrict packed) {
  uint panel = get_global_id(0);
  const int first_k = peel(&panel, CEIL_DIV(PADDED_K, BLOCK_K)) * BLOCK_K;
  const int group = panel / PANELS, first_filter = panel % PANELS * PANEL_FILTERS;
  if (group >= GROUPS) return;

  weights += (group * GROUP_FILTERS + first_filter) * PADDED_K;
  packed += panel * PADDED_K * PANEL_FILTERS;
  const int filters = min(GROUP_FILTERS - first_filter, PANEL_FILTERS);
  ROLLED for (int filter = 0; filter < PANEL_FILTERS; ++filter) {
    EACH (i, BLOCK_K) {
      const int k = min(first_k + i, PADDED_K - 1);
      packed[k * PANEL_FILTERS + filter] = filter < filters ? READ(weights, filter * PADDED_K + k) : 0;
    }
  }
}
