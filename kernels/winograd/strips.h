// How tiles are numbered. They run along rows, then down, then through the batch. A work-item takes a strip:
// REUSE tiles side by side.

#include "tensor.h"
#include "winograd.h"

#define STRIP_WIDTH (REUSE * TILE_WIDTH)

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
