// How tiles are numbered, and the 2-D transform of a tile's products.
//
// Tiles run along rows, then down, then through the batch. A work-item takes a strip: REUSE tiles side by
// side.

#define STRIP_WIDTH (REUSE * TILE_WIDTH)

#include "missing_values.h"

typedef struct {
  int left, top, n;  // the first output; an image of BATCH or more is padding
} Strip;

INLINE Strip strip_at(uint index, const int4 sizes) {
  Strip strip;
  strip.left = peel(&index, CEIL_DIV(OUT_WIDTH, STRIP_WIDTH)) * STRIP_WIDTH;
  strip.top = peel(&index, CEIL_DIV(OUT_HEIGHT, TILE_HEIGHT)) * TILE_HEIGHT;
  strip.n = index;
  return strip;
}

// Turns one tile's products [POINTS_Y][POINTS_X] into its part of a strip [TILE_HEIGHT][STRIP_WIDTH].
INLINE void transform_output(float* outputs, const float* products) {
  float rows[POINTS_Y * TILE_WIDTH];
  EACH (y, POINTS_Y) output_x(products + y * POINTS_X, 1, rows + y * TILE_WIDTH, 1);
  EACH (x, TILE_WIDTH) output_y(rows + x, TILE_WIDTH, outputs + x, STRIP_WIDTH);
}
