// How the Winograd kernels that have no workspace store their tiles.

#define OUTPUT_ROWS TILE_HEIGHT
#define OUTPUT_COLUMNS TILE_WIDTH

#include "tiles.h"
#include "common/output_tile.h"

// Stores a marked tile, computed from the definition. The tile or the filter may be padding.
INLINE void store_directly(INPUT_AND_WEIGHTS, const Strip tile, const int filter, OUTPUT_PARAMETERS,
                           const int4 sizes) {
  if (tile.n >= BATCH || filter >= FILTERS) return;
  float outputs[TILE_HEIGHT * TILE_WIDTH];
  convolve_directly(outputs, input, weights, tile, filter, sizes);
  store_output_tile(outputs, READ(bias, filter), tile.n, filter, tile.top, tile.left, OUTPUT_ARGUMENTS,
                    sizes);
}
