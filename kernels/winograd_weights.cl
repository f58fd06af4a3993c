// Transforms the weights, once: U = G g Gᵀ for each filter and phase.
//
// PANEL_FILTERS                 filters that lie side by side
// PADDED_FILTERS, PADDED_DEPTH  U's size, with zeros past the real filters and phases
// U_POSITION, U_PANEL, U_DEPTH  the distances between positions, panels and phases

#include "winograd.h"

kernel void winograd_weights(global const element* restrict weights, global float* restrict transformed) {
  uint index = get_global_id(0);
  const int lane = peel(&index, PANEL_FILTERS), depth = peel(&index, PADDED_DEPTH), panel = index;
  const int filter = panel * PANEL_FILTERS + lane;
  if (filter >= PADDED_FILTERS) return;

  const Phase phase = phase_of(depth);
  float rows[TAPS_Y][POINTS_X];
  EACH (y, TAPS_Y) {
    float taps[TAPS_X];
    EACH (x, TAPS_X) {
      const int r = y * STRIDE_Y + phase.y, s = x * STRIDE_X + phase.x;
      const bool real = filter < FILTERS && phase.channel < CHANNELS && r < KERNEL_HEIGHT && s < KERNEL_WIDTH;
      taps[x] =
          real ? READ(weights, ((filter * CHANNELS + phase.channel) * KERNEL_HEIGHT + r) * KERNEL_WIDTH + s)
               : 0;
    }
    weights_x(taps, 1, rows[y], 1);
  }

  transformed += panel * U_PANEL + depth * U_DEPTH + lane;
  EACH (x, POINTS_X) {
    float column[POINTS_Y];
    weights_y(&rows[0][0] + x, POINTS_X, column, 1);
    EACH (y, POINTS_Y) transformed[(y * POINTS_X + x) * U_POSITION] = column[y];
  }
}
