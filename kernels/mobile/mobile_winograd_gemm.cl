// Batched GEMM M[t] = U[t] V[t], one for each Winograd position t.
//
// See winograd_matrices.h for the matrices, and gemm_tile.h and accumulators.h for the parameters.

#include "gemm_tile.h"
#include "winograd_matrices.h"

kernel void mobile_winograd_gemm(SOURCE(IMAGE_WEIGHTS) u, SOURCE(IMAGE_INPUT) v, global float4* restrict m,
                                 SLICES_PARAMETER const int4 sizes) {
  ThreadCoordinate thread = thread_coordinate(CEIL_DIV(QUADS(FILTERS), WORK_QUADS));
  const int item = peel(&thread.pixels, CEIL_DIV(TILES, WORK_PIXELS)), position = thread.pixels;
  const int first = thread.channels * WORK_QUADS, row = position * QUADS(FILTERS) + first;
  if (position >= POSITIONS || first >= QUADS(FILTERS)) return;

  Accumulators accumulators;
  ACCUMULATE(&accumulators) {
    ROLLED for (int q = 0; q < K_QUADS; ++q) {
      quad tiles[WORK_PIXELS];
      EACH (p, WORK_PIXELS)
        tiles[p] =
            GET(IMAGE_INPUT, v, TILES, position * K_QUADS + q, min(pixel_of(item, p, TILES), TILES - 1));
      multiply(&accumulators, tiles, u, row, POSITIONS * QUADS(FILTERS) - 1, 4 * q);
      count_products(&accumulators, 4);
    }
  }

  EACH (q, WORK_QUADS)
    EACH (p, WORK_PIXELS) {
      const int tile = pixel_of(item, p, TILES);
      if (first + q < QUADS(FILTERS) && tile < TILES)
        m[(row + q) * TILES + tile] = accumulators.total[p * WORK_QUADS + q];
    }
}
