// Transforms the weights, once: U = G g Gᵀ for a quad of filters and one phase of a channel. See
// winograd_matrices.h.

#include "quads.h"
#include "winograd/winograd.h"

kernel void mobile_winograd_weights(global const element* restrict weights, TARGET(IMAGE_WEIGHTS) u) {
  uint index = get_global_id(0);
  const int column = peel(&index, WEIGHT_COLUMNS), q = index;
  if (q >= QUADS(FILTERS)) return;

  Phase phase = phase_of(column / 4);
  phase.channel = 4 * phase.channel + column % 4;
  float lanes[4][POSITIONS];
  EACH (i, 4) {
    float taps[TAPS_Y * TAPS_X], rows[TAPS_Y * POINTS_X];
    EACH (tap, TAPS_Y * TAPS_X) taps[tap] = weight_at(weights, 4 * q + i, phase, tap / TAPS_X, tap % TAPS_X);
    EACH (y, TAPS_Y) weights_x(taps + y * TAPS_X, 1, rows + y * POINTS_X, 1);
    EACH (x, POINTS_X) weights_y(rows + x, POINTS_X, lanes[i] + x, POINTS_X);
  }
  ROLLED for (int p = 0; p < POSITIONS; ++p) {
    const float4 filters = (float4)(lanes[0][p], lanes[1][p], lanes[2][p], lanes[3][p]);
    PUT(IMAGE_WEIGHTS, u, WEIGHT_COLUMNS, p * QUADS(FILTERS) + q, column, filters);
  }
}
