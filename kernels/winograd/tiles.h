// The 2-D transform of a tile's products, on floats.

#include "missing_values.h"

// Turns one tile's products [POINTS_Y][POINTS_X] into its part of a strip [TILE_HEIGHT][STRIP_WIDTH].
INLINE void transform_output(float* outputs, const float* products) {
  float rows[POINTS_Y * TILE_WIDTH];
  EACH (y, POINTS_Y) output_x(products + y * POINTS_X, 1, rows + y * TILE_WIDTH, 1);
  EACH (x, TILE_WIDTH) output_y(rows + x, TILE_WIDTH, outputs + x, STRIP_WIDTH);
}
