// Output transform y = Aᵀ M A, and the epilogue. A work-item takes one filter of a strip of tiles.
//
// OUTPUT_STRIPS, OUTPUT_FILTERS   the work-group's size along the strips and along the filters
// EXCHANGE                        pass the outputs through local memory, so that neighbouring work-items
//                                 store neighbouring pixels even when a tile's width is odd
// EXCHANGE_COLUMNS                the length of a row there: the strips of all work-items, side by side

#include "tiles.h"
#include "workspace.h"

#define ITEMS (OUTPUT_STRIPS * OUTPUT_FILTERS)
#define OUTPUT_ROWS TILE_HEIGHT
#define OUTPUT_COLUMNS STRIP_WIDTH

#include "common/output_tile.h"

kernel __attribute__((reqd_work_group_size(OUTPUT_STRIPS, OUTPUT_FILTERS, 1))) void winograd_output(
    global const float* restrict m, INPUT_AND_WEIGHTS, OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  uint block = get_group_id(0);
  const int index = peel(&block, CEIL_DIV(TILES / REUSE, OUTPUT_STRIPS)) * OUTPUT_STRIPS + get_local_id(0);
  const int filter = block * OUTPUT_FILTERS + get_local_id(1);
  const Strip strip = strip_at(index, sizes);
  const bool valid = strip.n < BATCH && filter < FILTERS;

#if EXCHANGE
  local float rows[TILE_HEIGHT][EXCHANGE_COLUMNS];
  local int4 corners[ITEMS];  // each strip's first output, and the columns and rows from there to the edge
  const int item = get_local_id(1) * OUTPUT_STRIPS + get_local_id(0);
  corners[item] = (int4)(OUTPUT_INDEX(strip.n, filter, strip.top, strip.left),
                         valid ? OUT_WIDTH - strip.left : 0, OUT_HEIGHT - strip.top, 0);
#endif

  if (valid) {
    const float filter_bias = READ(bias, filter);
    m += filter * PADDED_TILES + index * REUSE;
    float products[REUSE][POSITIONS], outputs[TILE_HEIGHT * STRIP_WIDTH];
    EACH (position, POSITIONS) {
      float loaded[4];
      LOAD_ALIGNED(global, loaded, m + position * M_POSITION, REUSE)
      EACH (tile, REUSE) products[tile][position] = loaded[tile];
    }
    EACH (tile, REUSE) transform_output(outputs + tile * TILE_WIDTH, products[tile]);
    if (is_marked(products[0])) convolve_directly(outputs, input, weights, strip, filter, sizes);
#if EXCHANGE
    EACH (y, TILE_HEIGHT)
      EACH (x, STRIP_WIDTH) {
        // Without a residual the activation comes here, which leaves nothing but a predicated store below.
        const float sum = (outputs[y * STRIP_WIDTH + x] + filter_bias) * EPILOGUE_GAIN(bias, filter);
        rows[y][item * STRIP_WIDTH + x] =
            EPILOGUE_RESIDUAL ? sum : epilogue_activate(sum, epilogue_constants);
      }
#else
    store_output_tile(outputs, filter_bias, strip.n, filter, strip.top, strip.left, OUTPUT_ARGUMENTS, sizes);
#endif
  }

#if EXCHANGE
  barrier(CLK_LOCAL_MEM_FENCE);
  float held[STRIP_WIDTH][TILE_HEIGHT];
  EACH_EPILOGUE_PASS (pass)
    EACH (j, STRIP_WIDTH) {
      const uint column = j * ITEMS + item;
      const int4 corner = corners[column / STRIP_WIDTH];
      const int x = column % STRIP_WIDTH;
      EACH (y, TILE_HEIGHT) {
        if (x >= corner.y || y >= corner.z) continue;
        const float value = rows[y][column];
        const int at = corner.x + OUTPUT_INDEX(0, 0, y, x);
        if (EPILOGUE_RESIDUAL) {
          epilogue_pass(pass, &held[j][y], &value, at, 1, OUTPUT_ARGUMENTS);
        } else {
          store_aligned(output + at, &value, 1);
        }
      }
    }
#endif
}
