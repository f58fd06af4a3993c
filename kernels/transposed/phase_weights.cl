// Gathers the weights of the forward convolution for some phases of a transposed one: see problems/phases.py.
//
//   weights   [groups][group channels][group filters][kernel height][kernel width]
//   gathered  [groups][PHASES_Y][PHASES_X][group filters][group channels][TAPS_Y][TAPS_X]
//
// FIRST_PHASE_Y, FIRST_PHASE_X   the first tap of the first of these phases
// TAP_STEP_Y, TAP_STEP_X         the distance between the taps of one phase, which are gathered in reverse
// PHASES_LAST                    the group filters come before the phases instead

#include "tensor.h"

kernel void phase_weights(global const element* restrict weights, global element* restrict gathered) {
  uint index = get_global_id(0);
  const int tap_x = peel(&index, TAPS_X), tap_y = peel(&index, TAPS_Y);
  const int channel = peel(&index, GROUP_CHANNELS), inner = PHASES_LAST ? 0 : peel(&index, GROUP_FILTERS);
  const int phase_x = peel(&index, PHASES_X), phase_y = peel(&index, PHASES_Y);
  const int filter = PHASES_LAST ? peel(&index, GROUP_FILTERS) : inner;
  if (index >= GROUPS) return;

  const int y = FIRST_PHASE_Y + phase_y + (TAPS_Y - 1 - tap_y) * TAP_STEP_Y;
  const int x = FIRST_PHASE_X + phase_x + (TAPS_X - 1 - tap_x) * TAP_STEP_X;
  const int plane = (index * GROUP_CHANNELS + channel) * GROUP_FILTERS + filter;
  const float weight = READ(weights, (plane * KERNEL_HEIGHT + y) * KERNEL_WIDTH + x);
  store_aligned(gathered + get_global_id(0), &weight, 1);
}
