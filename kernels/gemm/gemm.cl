// Implicit GEMM, one for each group: output[filter][pixel] = Σ weights[k][filter] * im2col[k][pixel], where k
// runs over the taps and channels. A work-group computes one tile, in steps of TILE_K:
//
//                          im2col  +-------------+
//                          TILE_K  | TILE_PIXELS |
//              weights             +-------------+
//           +--------+             +-------------+
//           | TILE_K |  TILE_      | WORK_FILTERS × WORK_PIXELS accumulators
//           |        |  FILTERS    | in each work-item: see register_tile.h
//           +--------+             +-------------+
//
//   weights   [groups][filter tiles][SPLIT_K][K_STEPS][TILE_K][TILE_FILTERS]
//
// SPLIT_K       work-groups that share K. Above 1 they store partial sums for common/finish_output.cl.
// STORE_WIDTH   outputs in one store: filters in NHWC, and pixels in NCHW
// See main_loop.h and im2col.h for the rest.

#include "common/storage.h"
#include "common/split_k.h"
#include "register_tile.h"

#define ITEMS (SLICED_K * TILE_ITEMS)
#define TILE_K (SLICED_K * UNROLL)
#define STORE_FILTERS (NHWC ? STORE_WIDTH : 1)
#define STORE_PIXELS (NHWC ? 1 : STORE_WIDTH)

#include "im2col.h"
#include "main_loop.h"

kernel VECTORISED __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(
    global const element* restrict input, global const float* restrict weights,
    global const int4* restrict rows, RESULT_PARAMETERS,
    PROLOGUE_PARAMETER SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  LOCAL_MEMORY(memory);

  // Filter tiles change fastest, so that the work-groups which read the same pixels run together.
  uint block = get_group_id(0);
  const int filter_tile = peel(&block, CEIL_DIV(GROUP_FILTERS, TILE_FILTERS));
  const int first_pixel = peel(&block, CEIL_DIV((uint)PIXELS, TILE_PIXELS)) * TILE_PIXELS;
  const int split = peel(&block, SPLIT_K), group = GROUPS > 1 ? block : 0;
  const int panel = group * CEIL_DIV(GROUP_FILTERS, TILE_FILTERS) + filter_tile;

  PixelIterator iterator;
  iterator.input = input, iterator.rows = rows, iterator.first_row = split * K_STEPS * TILE_K;
#if PROLOGUE
  iterator.affine = affine;
#endif
#ifdef QUANTIZED
  iterator.padding = as_float(bias->padding.x);
#endif
  set_up_iterator(&iterator, first_pixel, group * GROUP_CHANNELS, sizes);

  Accumulators accumulators;
  const ThreadCoordinate thread = thread_coordinate((uint)get_local_id(0) % TILE_ITEMS);
  weights += (panel * SPLIT_K + split) * K_STEPS * WEIGHTS_FLOATS;
  if (!main_loop(&accumulators, thread, weights, &iterator, memory, sizes)) return;

  EACH (pixel_vector, WORK_PIXELS / STORE_PIXELS) {
    const int j = pixel_vector * STORE_PIXELS;
    uint n = (uint)first_pixel + pixel_of(thread, j);
    const int pixel = peel(&n, OUT_HEIGHT * OUT_WIDTH);
#ifdef QUANTIZED  // Each filter's three constants then stay in registers from one pixel to the next.
    if (PIXELS % TILE_PIXELS && n >= BATCH) break;
#else
    if (n >= BATCH) continue;
#endif
    float held[WORK_FILTERS / STORE_FILTERS][STORE_WIDTH];
    EACH_EPILOGUE_PASS (pass)
      EACH (filter_vector, WORK_FILTERS / STORE_FILTERS) {
        const int i = filter_vector * STORE_FILTERS;
        const int filter = filter_tile * TILE_FILTERS + filter_of(thread, i);
        if (GROUP_FILTERS % TILE_FILTERS && filter >= GROUP_FILTERS) continue;
        ACCUMULATOR_TYPE adjacent[4];
        EACH (l, STORE_WIDTH)
          adjacent[l] = accumulator_at(&accumulators, i + l % STORE_FILTERS, j + l % STORE_PIXELS);
        const int k = group * GROUP_FILTERS + filter, index = OUTPUT_INDEX((int)n, k, 0, pixel);
#if SPLIT_K > 1
        STORE_ALIGNED_AS(ACCUMULATOR_TYPE, global, partials + (split * OUTPUT_ELEMENTS + index), adjacent,
                         STORE_WIDTH)
#else
        epilogue_pass_with_bias(pass, held[filter_vector], adjacent, k, index, STORE_WIDTH, OUTPUT_ARGUMENTS);
#endif
      }
  }
}
