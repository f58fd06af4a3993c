// Input transform V = Bᵀ d B. A work-item takes one phase of a quad of channels, in one tile. See
// winograd_matrices.h.

#include "tensors.h"
#include "winograd_matrices.h"

kernel void mobile_winograd_input(global const element* restrict input, TARGET(IMAGE_INPUT) v,
                                  SLICES_PARAMETER const int4 sizes) {
  ENTER_INPUT;
  const ThreadCoordinate thread = thread_coordinate(K_QUADS);
  if (thread.pixels >= TILES || thread.channels >= K_QUADS) return;
  const Strip tile = strip_at(thread.pixels, sizes);
  const Phase phase = phase_of(thread.channels);

  float lanes[4][POSITIONS];
  bool complete = true;
  EACH (row, POINTS_Y) {
    EACH (column, POINTS_X) {
      const int y = (tile.top + row) * STRIDE_Y + phase.y - PAD_TOP;
      const int x = (tile.left + column) * STRIDE_X + phase.x - PAD_LEFT;
      float4 pixel = 0;
      if (INSIDE(y, x))
        pixel = to_floats(load_quad(input, tile.n, 0, phase.channel, STORED_Y(y), STORED_X(x), sizes));
      SET_QUAD(lanes, row * POINTS_X + column, pixel);
    }
    EACH (i, 4) complete &= is_complete(lanes[i] + row * POINTS_X, POINTS_X);
    EACH (i, 4) input_x(lanes[i] + row * POINTS_X, 1, lanes[i] + row * POINTS_X, 1);
  }
  if (!complete) lanes[0][0] = NAN;  // the mark of missing_values.h
  EACH (column, POINTS_X) {
    EACH (i, 4) input_y(lanes[i] + column, POINTS_X, lanes[i] + column, POINTS_X);
    EACH (row, POINTS_Y) {
      const int p = row * POINTS_X + column;
      PUT(IMAGE_INPUT, v, TILES, p * K_QUADS + thread.channels, thread.pixels, QUAD_AT(lanes, p));
    }
  }
}
