// 1×1 convolution for mobile GPUs. Pixels are numbered through rows and images, so that no tile overhangs a
// small image, and nothing in the loop looks for padding.
//
// See gemm_tile.h, accumulators.h and input.h for the parameters, and mobile_weights.cl for the weights.

#include "input.h"
#include "gemm_tile.h"

#define PIXELS (BATCH * OUT_HEIGHT * OUT_WIDTH)

kernel void mobile_pointwise(INPUT_PARAMETERS, SOURCE(IMAGE_WEIGHTS) weights, OUTPUT_PARAMETERS,
                             SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  const ThreadCoordinate thread = thread_coordinate(CEIL_DIV(FILTER_QUADS, WORK_QUADS));
  const int first = thread.channels * WORK_QUADS;
  if (thread.pixels >= CEIL_DIV(PIXELS, WORK_PIXELS) || first >= FILTER_QUADS) return;

  int x[WORK_PIXELS], y[WORK_PIXELS], n[WORK_PIXELS];
  EACH (p, WORK_PIXELS) {
    uint index = min(pixel_of(thread.pixels, p, PIXELS), PIXELS - 1);
    x[p] = peel(&index, OUT_WIDTH), y[p] = peel(&index, OUT_HEIGHT), n[p] = index;
  }

  Accumulators accumulators;
  ACCUMULATE(&accumulators) {
    ROLLED for (int q = 0; q < CHANNEL_QUADS; ++q) {
      quad pixels[WORK_PIXELS];
      EACH (p, WORK_PIXELS)
        pixels[p] = load_pixel(INPUT_ARGUMENTS, true, PADDING_QUAD, n[p], 0, q, y[p] * STRIDE_Y,
                               x[p] * STRIDE_X, sizes);
      multiply(&accumulators, pixels, weights, first, FILTER_QUADS - 1, 4 * q);
      count_products(&accumulators, 4);
    }
  }

  float held[WORK_PIXELS][WORK_QUADS][4];
  EACH_EPILOGUE_PASS (pass)
    EACH (p, WORK_PIXELS) {
      if (pixel_of(thread.pixels, p, PIXELS) >= PIXELS) break;
      EACH (q, WORK_QUADS)
        store_quad(pass, held[p][q], accumulators.total[p * WORK_QUADS + q], 0, n[p], 0, first + q, y[p],
                   x[p], OUTPUT_ARGUMENTS, sizes);
    }
}
