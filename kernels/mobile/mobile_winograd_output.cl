// Output transform y = Aᵀ M A, and the epilogue. A work-item takes a quad of filters in one tile. See
// winograd_matrices.h.

#include "tensors.h"
#include "winograd_matrices.h"

kernel void mobile_winograd_output(global const float4* restrict m, INPUT_AND_WEIGHTS, OUTPUT_PARAMETERS,
                                   SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  const ThreadCoordinate thread = thread_coordinate(FILTER_QUADS);
  if (thread.pixels >= TILES || thread.channels >= FILTER_QUADS) return;
  const Strip tile = strip_at(thread.pixels, sizes);

  float products[4][POSITIONS], outputs[4][TILE_HEIGHT * TILE_WIDTH];
  EACH (p, POSITIONS) {
    const float4 product = m[(p * FILTER_QUADS + thread.channels) * TILES + thread.pixels];
    SET_QUAD(products, p, product);
  }
  EACH (i, 4) transform_output(outputs[i], products[i]);
  if (is_marked(products[0])) {
    float4 sums[TILE_HEIGHT * TILE_WIDTH];
    convolve_directly(sums, input, weights, tile, 4 * thread.channels, sizes);
    EACH (i, TILE_HEIGHT * TILE_WIDTH) SET_QUAD(outputs, i, sums[i]);
  }
  float held[TILE_HEIGHT][TILE_WIDTH][4];
  EACH_EPILOGUE_PASS (pass)
    EACH (y, TILE_HEIGHT)
      EACH (x, TILE_WIDTH) {
        const float4 sums = QUAD_AT(outputs, y * TILE_WIDTH + x);
        store_quad(pass, held[y][x], sums, 0, tile.n, 0, thread.channels, tile.top + y, tile.left + x,
                   OUTPUT_ARGUMENTS, sizes);
      }
}
