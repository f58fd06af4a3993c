// Depthwise convolution for mobile GPUs, with any channel multiplier. The four lanes of a quad are four
// independent filters, and a work-item keeps one quad for a rectangle of outputs in registers.
//
// See spatial_tile.h, accumulators.h and input.h for the parameters, and mobile_weights.cl for the weights.

#define WORK_QUADS 1

#include "spatial_tile.h"

kernel void mobile_depthwise(INPUT_PARAMETERS, SOURCE(IMAGE_WEIGHTS) weights, OUTPUT_PARAMETERS,
                             SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  const ThreadCoordinate thread = thread_coordinate(FILTER_QUADS);
  const SpatialTile tile = tile_at(thread.pixels, sizes);
  if (tile.n >= BATCH || thread.channels >= FILTER_QUADS) return;
  const int q = thread.channels;

  Accumulators accumulators;
  ACCUMULATE(&accumulators) {
    LOOP(UNROLL_ROWS) for (int r = 0; r < KERNEL_HEIGHT; ++r) {
      LOOP(UNROLL_COLUMNS) for (int s = 0; s < KERNEL_WIDTH; ++s) {
        quad pixels[ITEM_PIXELS];
        load_tap(pixels, INPUT_ARGUMENTS, PADDING_QUAD, tile, 0, q, r, s, sizes);
        const quad filters = GET(IMAGE_WEIGHTS, weights, WEIGHT_COLUMNS, q, r * KERNEL_WIDTH + s);
        sample_products(&accumulators, filters, pixels[0], 0.25f);
        EACH (p, ITEM_PIXELS) add_product(&accumulators, p, filters, pixels[p]);
        if (!UNROLL_COLUMNS) count_products(&accumulators, 1);
      }
      if (UNROLL_COLUMNS) count_products(&accumulators, KERNEL_WIDTH);
    }
  }
  store_tile(&accumulators, tile, 0, 0, q, OUTPUT_ARGUMENTS, sizes);
}
