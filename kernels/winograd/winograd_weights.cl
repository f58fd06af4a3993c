// Transforms the weights, once: U = G g Gᵀ, with a work-item for each filter and k.
//
// PANEL_FILTERS              filters that lie side by side
// PADDED_FILTERS, PADDED_K   the size of U, which is padded with zeros
// U_POSITION, U_PANEL, U_K   the strides of U: between positions, panels and values of k

#include "winograd.h"

kernel void winograd_weights(global const element* restrict weights, global float* restrict transformed) {
  uint index = get_global_id(0);
  const int in_panel = peel(&index, PANEL_FILTERS), k = peel(&index, PADDED_K), panel = index;
  const int filter = panel * PANEL_FILTERS + in_panel;
  if (filter >= PADDED_FILTERS) return;

  const Phase phase = phase_of(k);
  float rows[TAPS_Y * POINTS_X];
  EACH (y, TAPS_Y) {
    float taps[TAPS_X];
    EACH (x, TAPS_X) taps[x] = weight_at(weights, filter, phase, y, x);
    weights_x(taps, 1, rows + y * POINTS_X, 1);
  }

  transformed += panel * U_PANEL + k * U_K + in_panel;
  EACH (x, POINTS_X) {
    float column[POINTS_Y];
    weights_y(rows + x, POINTS_X, column, 1);
    EACH (y, POINTS_Y) transformed[(y * POINTS_X + x) * U_POSITION] = column[y];
  }
}
