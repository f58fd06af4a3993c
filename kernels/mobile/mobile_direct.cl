// Direct convolution for mobile GPUs, for any shape and layout. A work-item keeps a few quads of filters for
// a rectangle of outputs in registers, and leaves the rest to the caches.
//
// SPLIT_K   work-items that share the channels of one sum, in a layer with too few outputs to fill the GPU
// See spatial_tile.h, accumulators.h and input.h for the rest, and mobile_weights.cl for the weights.

#include "spatial_tile.h"

#define PART_BLOCKS CEIL_DIV(FILTER_QUADS, WORK_QUADS)
#define SPLIT_QUADS CEIL_DIV(CHANNEL_QUADS, SPLIT_K)

kernel void mobile_direct(INPUT_PARAMETERS, SOURCE(IMAGE_WEIGHTS) weights, RESULT_PARAMETERS,
                          SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  const ThreadCoordinate thread = thread_coordinate(PARTS * PART_BLOCKS);
  SpatialTile tile = tile_at(thread.pixels, sizes);
  if (tile.n >= SPLIT_K * BATCH || thread.channels >= PARTS * PART_BLOCKS) return;
  const int split = SPLIT_K > 1 ? tile.n / BATCH : 0;
  tile.n -= split * BATCH;
  const int part = thread.channels / PART_BLOCKS, first = thread.channels % PART_BLOCKS * WORK_QUADS;

  Accumulators accumulators;
  ACCUMULATE(&accumulators) {
    ROLLED for (int q = split * SPLIT_QUADS; q < min((split + 1) * SPLIT_QUADS, CHANNEL_QUADS); ++q) {
      LOOP(UNROLL_ROWS) for (int r = 0; r < KERNEL_HEIGHT; ++r) {
        LOOP(UNROLL_COLUMNS) for (int s = 0; s < KERNEL_WIDTH; ++s) {
          quad pixels[ITEM_PIXELS];
          load_tap(pixels, INPUT_ARGUMENTS, PADDING_QUAD, tile, part, q, r, s, sizes);
          const int column = 4 * ((q * KERNEL_HEIGHT + r) * KERNEL_WIDTH + s);
          multiply(&accumulators, pixels, weights, part * FILTER_QUADS + first, PARTS * FILTER_QUADS - 1,
                   column);
          if (!UNROLL_COLUMNS) count_products(&accumulators, 4);
        }
        if (UNROLL_COLUMNS) count_products(&accumulators, 4 * KERNEL_WIDTH);
      }
    }
  }
  store_tile(&accumulators, tile, split, part, first, RESULT_ARGUMENTS, sizes);
}
