// The packing of common/pack_weights.cl, for floats on a CPU. A work-item transposes a block, since one for
// each element would spend most of its time on finding its place.
//
//   weights  [groups][group filters][group channels][taps]
//   packed   [groups][panels][K][panel filters]
//
// BLOCK_K   values of k in a block
// SIZES     (group filters, panel filters, K, run): constants, or `given`, so that layers share a build.
//           The packed K runs over [K / run][run], and that of the weights over [run][K / run].
//
// No panel starts after the filter `last_start`, so the last one may overlap the one before.

#include "vector.h"

kernel VECTORISED void cpu_pack(global const element* restrict weights, global float* restrict packed,
                                const int4 given, const int groups, const int last_start) {
  const int4 sizes = SIZES;
  const int group_filters = sizes.s0, panel_filters = sizes.s1, gemm_k = sizes.s2, run = sizes.s3;
  uint index = get_global_id(0);
  const int first_k = peel(&index, CEIL_DIV(gemm_k, BLOCK_K)) * BLOCK_K;
  const uint panel = index;
  const int first_filter =
      min((int)peel(&index, CEIL_DIV(group_filters, panel_filters)) * panel_filters, last_start);
  const int group = index;
  if (group >= groups) return;

  packed += panel * gemm_k * panel_filters;
  weights += (group * group_filters + first_filter) * gemm_k;
  const int filters = min(group_filters - first_filter, panel_filters);
  int ks[BLOCK_K], sources[BLOCK_K];
  EACH (i, BLOCK_K) {
    ks[i] = min(first_k + i, gemm_k - 1);
    sources[i] = run == 1 ? ks[i] : ks[i] % run * (gemm_k / run) + ks[i] / run;
  }
  ROLLED for (int filter = 0; filter < panel_filters; ++filter) {
    EACH (i, BLOCK_K)
      packed[ks[i] * panel_filters + filter] =
          filter < filters ? READ(weights, filter * gemm_k + sources[i]) : 0;
  }
}
