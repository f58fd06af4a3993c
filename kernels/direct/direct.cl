// Direct convolution, for any shape. A work-group computes a tile of filters × rows × columns of one image,
// UNROLL input channels at a time:
//
//      input patch, UNROLL channels deep             output tile, TILE_FILTERS deep
//     +-------------------------+                   +-------+-------+-------+
//     |                         |                   | item  | item  | item  |   each work-item keeps
//     | PATCH_HEIGHT            |   ∗ weights  =    +-------+-------+-------+   WORK_FILTERS × WORK_HEIGHT
//     |           × PATCH_WIDTH |                   | item  | item  | item  |   × WORK_WIDTH accumulators
//     +-------------------------+                   +-------+-------+-------+
//
//   weights  [groups][filter tiles][channels, padded to UNROLL][kernel height][kernel width][TILE_FILTERS]
//
// TILE_FILTERS, TILE_HEIGHT, TILE_WIDTH   outputs of a work-group
// WORK_FILTERS, WORK_HEIGHT, WORK_WIDTH   outputs of a work-item
// STRIDED_FILTERS, STRIDED_PIXELS         work-items are interleaved along the filters or the columns
//                                         (a b c a b c), rather than each holding neighbours (a a b b c c)
// VECTOR                                  filters in one load and one fma
// STAGE                                   the patch and its weights go through local memory
// K_STEPS, STEP_VECTORS                   steps of UNROLL channels, and the vectors of weights in each
// STORE_WIDTH                             outputs in one store: filters in NHWC, and columns in NCHW

#include "common/storage.h"
#include "epilogue.h"
#include "vector.h"
#include "common/window.h"

#define ITEMS_X (TILE_WIDTH / WORK_WIDTH)
#define ITEMS_Y (TILE_HEIGHT / WORK_HEIGHT)
#define ITEMS_FILTERS (TILE_FILTERS / WORK_FILTERS)
#define ITEMS (ITEMS_X * ITEMS_Y * ITEMS_FILTERS)
#define TILE_VECTORS (TILE_FILTERS / VECTOR)
#define WORK_VECTORS (WORK_FILTERS / VECTOR)
#define STORE_FILTERS (NHWC ? STORE_WIDTH : 1)
#define STORE_PIXELS (NHWC ? 1 : STORE_WIDTH)

// Where in the tile a work-item's i-th column, and its i-th vector of filters, lie.
#define COLUMN(i) (STRIDED_PIXELS ? (i) * ITEMS_X + item_x : item_x * WORK_WIDTH + (i))
#define FILTER_VECTOR(i) (STRIDED_FILTERS ? (i) * ITEMS_FILTERS + item_f : item_f * WORK_VECTORS + (i))

// Unrolled taps share their loads, but a long row of them would take minutes to build.
#if KERNEL_WIDTH <= 11
#define UNROLL_COLUMNS _Pragma("unroll")
#else
#define UNROLL_COLUMNS ROLLED
#endif
#if KERNEL_HEIGHT * KERNEL_WIDTH <= 9
#define UNROLL_ROWS _Pragma("unroll")
#else
#define UNROLL_ROWS ROLLED
#endif

// The input under a tile: `corner` is (x, y, first channel, image).
INLINE float read_patch(global const element* input, const int4 corner, const int c, const int y, const int x,
                        const int4 sizes) {
  // Each channel counts once for every tap along the depth, which is the order of the weights.
  const int channel = (uint)c / KERNEL_DEPTH, z = FIRST_Z(corner.w) + (uint)c % KERNEL_DEPTH * DILATION_Z;
  const bool valid = INSIDE(corner.y + y, corner.x + x) & INSIDE_Z(z) &
                     (GROUP_CHANNELS * KERNEL_DEPTH % UNROLL == 0 || channel < GROUP_CHANNELS);
  const int index = INPUT_INDEX(corner.w, corner.z + channel, corner.y + y, corner.x + x) + SLICE_OFFSET(z);
  return valid ? read_input(input, index) : 0;
}

kernel VECTORISED __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void direct(
    global const element* restrict input, global const floatv* restrict weights, OUTPUT_PARAMETERS,
    SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  uint item = get_local_id(0);
  const int item_x = peel(&item, ITEMS_X), item_y = peel(&item, ITEMS_Y), item_f = item;

  uint block = get_group_id(0);
  const int filter_tile = peel(&block, CEIL_DIV(GROUP_FILTERS, TILE_FILTERS));
  const int left = peel(&block, CEIL_DIV(OUT_WIDTH, TILE_WIDTH)) * TILE_WIDTH;
  const int top = peel(&block, CEIL_DIV(OUT_HEIGHT, TILE_HEIGHT)) * TILE_HEIGHT;
  const int group = peel(&block, GROUPS), n = block;
  const int4 corner = (int4)(left * STRIDE_X - PAD_LEFT, top * STRIDE_Y - PAD_TOP, group * GROUP_CHANNELS, n);
  weights += (group * CEIL_DIV(GROUP_FILTERS, TILE_FILTERS) + filter_tile) * K_STEPS * STEP_VECTORS;

  floatv accumulators[WORK_HEIGHT][WORK_WIDTH][WORK_VECTORS];
  EACH (y, WORK_HEIGHT)
    EACH (x, WORK_WIDTH)
      EACH (v, WORK_VECTORS) accumulators[y][x][v] = 0;

#if STAGE
  local floatv step_weights[STEP_VECTORS];
  local float patch[UNROLL][PATCH_HEIGHT][PATCH_WIDTH];
#endif

  ROLLED for (int k_step = 0; k_step < K_STEPS; ++k_step) {
#if STAGE
    if (k_step > 0) barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
    for (int i = get_local_id(0); i < STEP_VECTORS; i += ITEMS)
      step_weights[i] = weights[k_step * STEP_VECTORS + i];
#pragma unroll 4
    for (int i = get_local_id(0); i < UNROLL * PATCH_HEIGHT * PATCH_WIDTH; i += ITEMS) {
      uint at = i;
      int c = NHWC ? peel(&at, UNROLL) : 0;
      const int x = peel(&at, PATCH_WIDTH), y = peel(&at, PATCH_HEIGHT);
      if (!NHWC) c = at;
      patch[c][y][x] = read_patch(input, corner, k_step * UNROLL + c, y, x, sizes);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#define PIXEL(c, y, x) patch[c][y][x]
#else
    global const floatv* step_weights = weights + k_step * STEP_VECTORS;
#define PIXEL(c, y, x) read_patch(input, corner, k_step* UNROLL + (c), y, x, sizes)
#endif

    EACH (c, UNROLL) {
      UNROLL_ROWS for (int r = 0; r < KERNEL_HEIGHT; ++r) {
        UNROLL_COLUMNS for (int s = 0; s < KERNEL_WIDTH; ++s) {
          const int tap = (c * KERNEL_HEIGHT + r) * KERNEL_WIDTH + s;
          floatv weight[WORK_VECTORS];
          EACH (v, WORK_VECTORS) weight[v] = step_weights[tap * TILE_VECTORS + FILTER_VECTOR(v)];
          EACH (y, WORK_HEIGHT)
            EACH (x, WORK_WIDTH) {
              const int patch_y = (item_y * WORK_HEIGHT + y) * STRIDE_Y + r * DILATION_Y;
              const floatv pixel = PIXEL(c, patch_y, COLUMN(x) * STRIDE_X + s * DILATION_X);
              EACH (v, WORK_VECTORS) accumulators[y][x][v] = fma(weight[v], pixel, accumulators[y][x][v]);
            }
        }
      }
    }
  }

  EACH (i, WORK_FILTERS / STORE_FILTERS) {
    float held[WORK_HEIGHT][WORK_WIDTH / STORE_PIXELS][STORE_WIDTH];
    EACH_EPILOGUE_PASS (pass)
      EACH (y, WORK_HEIGHT)
        EACH (j, WORK_WIDTH / STORE_PIXELS) {
          const int f = i * STORE_FILTERS, x = j * STORE_PIXELS;
          const int filter = filter_tile * TILE_FILTERS + FILTER_VECTOR(f / VECTOR) * VECTOR + f % VECTOR;
          const int out_y = top + item_y * WORK_HEIGHT + y, out_x = left + COLUMN(x);
          if (filter >= GROUP_FILTERS || out_y >= OUT_HEIGHT || out_x >= OUT_WIDTH) continue;
          float adjacent[STORE_WIDTH];
          EACH (l, STORE_WIDTH) {
            const floatv sum = accumulators[y][x + l % STORE_PIXELS][f / VECTOR];
            adjacent[l] = LANE(sum, f % VECTOR + l % STORE_FILTERS);
          }
          const int k = group * GROUP_FILTERS + filter;
          epilogue_pass_with_bias(pass, held[y][j], adjacent, k, OUTPUT_INDEX(n, k, out_y, out_x),
                                  STORE_WIDTH, OUTPUT_ARGUMENTS);
        }
  }
}
