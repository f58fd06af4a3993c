// Packs the weights in panels of filters, so that a work-group reads its own as one contiguous stream.
//
//   weights  [groups][group filters][group channels][taps]
//   packed   [groups][panels][PADDED_K][PANEL_FILTERS]       padded with zeros in both directions
//
// TAP_MAJOR   K runs over [taps][channels], rather than [channels][taps]

#include "base.h"
#include "common/window.h"

#define GROUP_CHANNELS (CHANNELS / GROUPS)
#define GROUP_FILTERS (FILTERS / GROUPS)

kernel void pack_weights(global const element* restrict weights, global float* restrict packed) {
  uint index = get_global_id(0);
  const int in_panel = peel(&index, PANEL_FILTERS);
  const int k = peel(&index, PADDED_K);
  const int filter = peel(&index, CEIL_DIV(GROUP_FILTERS, PANEL_FILTERS)) * PANEL_FILTERS + in_panel;
  const int group = index;
  if (group >= GROUPS) return;

  const int source_k = TAP_MAJOR ? k % GROUP_CHANNELS * KERNEL_TAPS + k / GROUP_CHANNELS : k;
  const bool valid = filter < GROUP_FILTERS && k < GROUP_CHANNELS * KERNEL_TAPS;
  packed[get_global_id(0)] =
      valid ? READ(weights, (group * GROUP_FILTERS + filter) * GROUP_CHANNELS * KERNEL_TAPS + source_k) : 0;
}
