// Winograd in one kernel that skips zero kernels, which stay zero after the transform. A work-group
// transforms UNROLL channels of its tiles into local memory, and each subgroup multiplies them by the weights
// of its filters: see csr_iterator.h. A work-item accumulates all positions of one tile, so its output
// transform needs no exchange.
//
//   v  [UNROLL][positions, in vectors of four][SUBGROUP_ITEMS]
//
// Loads from local memory bound the speed, while arithmetic is to spare. So an entry holds the plain taps,
// which are transformed at each use.
//
// PREFETCH_EARLY   load a step's patches before the previous step's multiplications, to hide the latency

#define REUSE 1

#include "csr_iterator.h"
#include "winograd/patch.h"
#include "winograd/fused_output.h"

#define POSITION_VECTORS CEIL_DIV(POSITIONS, 4)
#define PATCHES CEIL_DIV(UNROLL, SUBGROUPS)

// A step's channels are dealt out to the subgroups, which load and transform them.
#define EACH_PATCH(i) \
  EACH (i, PATCHES)   \
    if (UNROLL % SUBGROUPS == 0 || CHANNEL_OF(i) < UNROLL)
#define CHANNEL_OF(i) ((i) * SUBGROUPS + (int)get_local_id(1))

INLINE void stage(local float4* to, Patch* patch) {
  float positions[4 * POSITION_VECTORS] = {0};
  transform_columns(patch);
  EACH (y, POINTS_Y) transform_row(positions + y * POINTS_X, patch, y);
  EACH (i, POSITION_VECTORS)
    STORE_ALIGNED(local, (local float*)(to + i * SUBGROUP_ITEMS), positions + 4 * i, 4)
}

INLINE void multiply(float* accumulators, const Entry entry, local const float4* inputs) {
  float taps[TAPS], columns[POINTS_Y * TAPS_X];
  EACH (tap, TAPS) taps[tap] = entry.weight[tap];
  EACH (x, TAPS_X) weights_y(taps + x, TAPS_X, columns + x, TAPS_X);
  EACH (y, POINTS_Y) {
    float u[POINTS_X];
    weights_x(columns + y * TAPS_X, 1, u, 1);
    EACH (x, POINTS_X) {
      const int p = y * POINTS_X + x;
      float four[4];
      LOAD_ALIGNED(local, four, (local const float*)(inputs + entry.offset[0] + p / 4 * SUBGROUP_ITEMS), 4)
      accumulators[p] = fma(u[x], four[p % 4], accumulators[p]);
    }
  }
}

kernel __attribute__((reqd_work_group_size(SUBGROUP_ITEMS, SUBGROUPS, 1))) void sparse_fused(
    INPUT_AND_WEIGHTS, CSR_PARAMETERS, OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  local float4 v[UNROLL * CHANNEL_PITCH];
  const int item = get_local_id(0);
  uint block = get_group_id(0);
  const int subgroup = peel(&block, GROUP_SUBGROUPS / SUBGROUPS) * SUBGROUPS + get_local_id(1);
  const Strip tile = strip_at(block * SUBGROUP_ITEMS + item, sizes);

  float accumulators[WORK_FILTERS][POSITIONS];
  EACH (f, WORK_FILTERS)
    EACH (p, POSITIONS) accumulators[f][p] = 0;
  DECLARE_CSR_ITERATOR(csr);
  begin_csr(&csr, entries, row_ends, subgroup);
  Patch patches[PATCHES];
#define LOAD_PATCHES(step) \
  EACH_PATCH (i) load_patch(patches + i, input, tile, (step) * UNROLL + CHANNEL_OF(i), sizes)

  if (PREFETCH_EARLY) LOAD_PATCHES(0);
  ROLLED for (int step = 0; step < STEPS; ++step) {
    begin_step(&csr, step);
    if (!PREFETCH_EARLY) LOAD_PATCHES(step);
    if (step > 0) barrier(CLK_LOCAL_MEM_FENCE);
    EACH_PATCH (i) stage(v + CHANNEL_OF(i) * CHANNEL_PITCH + item, patches + i);
    store_window(&csr);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (PREFETCH_EARLY) LOAD_PATCHES(step + 1);
    EACH (f, WORK_FILTERS) {
      ROLLED while (ENTRIES_LEFT(csr, f)) multiply(accumulators[f], next_entry(&csr), v + item);
    }
  }

  uint marked = 0;  // a bit for each filter: see missing_values.h
  EACH (f, WORK_FILTERS) {
    marked |= (uint)isnan(accumulators[f][0]) << f % 32;
    const int filter = subgroup * WORK_FILTERS + f;
    if (tile.n >= BATCH || filter >= FILTERS) continue;
    float outputs[TILE_HEIGHT * TILE_WIDTH];
    transform_output(outputs, accumulators[f]);
    store_output_tile(outputs, READ(bias, filter), tile.n, filter, tile.top, tile.left, OUTPUT_ARGUMENTS,
                      sizes);
  }
  ROLLED for (int f = 0; marked && f < WORK_FILTERS; ++f) if (marked >> f % 32 & 1)
      store_directly(input, weights, tile, subgroup * WORK_FILTERS + f, OUTPUT_ARGUMENTS, sizes);
}
