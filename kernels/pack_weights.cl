// Lays the weights out in panels, so that a work-group reads its filters as one contiguous stream.
//
//   weights  [groups][group filters][group channels][taps]
//   packed   [groups][panels][PACKED_DEPTH][PANEL_FILTERS]       zeros past the last filter and product
//
// TAP_MAJOR   the depth runs over [taps][channels], rather than [channels][taps]

#include "base.h"

#define GROUP_CHANNELS (CHANNELS / GROUPS)
#define GROUP_FILTERS (FILTERS / GROUPS)
#define TAPS (KERNEL_HEIGHT * KERNEL_WIDTH)

kernel void pack_weights(global const element* restrict weights, global float* restrict packed) {
  uint index = get_global_id(0);
  const int lane = peel(&index, PANEL_FILTERS);
  const int depth = peel(&index, PACKED_DEPTH);
  const int filter = peel(&index, CEIL_DIV(GROUP_FILTERS, PANEL_FILTERS)) * PANEL_FILTERS + lane;
  const int group = index;
  if (group >= GROUPS) return;

  const int product = TAP_MAJOR ? depth % GROUP_CHANNELS * TAPS + depth / GROUP_CHANNELS : depth;
  const bool real = filter < GROUP_FILTERS && depth < GROUP_CHANNELS * TAPS;
  packed[get_global_id(0)] =
      real ? READ(weights, (group * GROUP_FILTERS + filter) * GROUP_CHANNELS * TAPS + product) : 0;
}
