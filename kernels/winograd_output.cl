// Output transform y = Aᵀ M A. A work-item takes one filter of a strip of tiles.
//
// OUTPUT_STRIPS, OUTPUT_FILTERS   a work-group's extent along strips and filters
// EXCHANGE                        pass the outputs through local memory, so that neighbouring work-items
//                                 write neighbouring pixels even when a tile's width is odd

#include "winograd_tiles.h"
#include "winograd_scratch.h"

#define ITEMS (OUTPUT_STRIPS * OUTPUT_FILTERS)
#define BLOCK_HEIGHT TILE_HEIGHT
#define BLOCK_WIDTH STRIP_WIDTH

#include "block_writer.h"

kernel __attribute__((reqd_work_group_size(OUTPUT_STRIPS, OUTPUT_FILTERS, 1))) void winograd_output(
    global const float* restrict m, OUTPUT_PARAMETERS, const int4 sizes) {
  uint block = get_group_id(0);
  const int index = peel(&block, CEIL_DIV(TILES / REUSE, OUTPUT_STRIPS)) * OUTPUT_STRIPS + get_local_id(0);
  const int filter = block * OUTPUT_FILTERS + get_local_id(1);
  const Strip strip = strip_at(index, sizes);
  const bool real = strip.n < BATCH && filter < FILTERS;

#if EXCHANGE
  local float rows[TILE_HEIGHT][ITEMS * STRIP_WIDTH];
  local int4 places[ITEMS];  // each strip's first output, and the columns and rows from there to the edge
  const int item = get_local_id(1) * OUTPUT_STRIPS + get_local_id(0);
  places[item] = (int4)(OUTPUT_INDEX(strip.n, filter, strip.top, strip.left),
                        real ? OUT_WIDTH - strip.left : 0, OUT_HEIGHT - strip.top, 0);
#endif

  if (real) {
    const float shift = READ(bias, filter);
    m += filter * PADDED_TILES + index * REUSE;
    float products[REUSE][POSITIONS], outputs[TILE_HEIGHT * STRIP_WIDTH];
    EACH (position, POSITIONS) {
      float run[4];
      LOAD_RUN_FROM(global, run, m + position * M_POSITION, REUSE)
      EACH (tile, REUSE) products[tile][position] = run[tile];
    }
    EACH (tile, REUSE) transform_output(outputs + tile * TILE_WIDTH, products[tile]);
#if EXCHANGE
    EACH (y, TILE_HEIGHT)
      EACH (x, STRIP_WIDTH) {
        rows[y][item * STRIP_WIDTH + x] = activate(outputs[y * STRIP_WIDTH + x] + shift, range);
      }
#else
    write_block(outputs, shift, strip.n, filter, strip.top, strip.left, output, range, sizes);
#endif
  }

#if EXCHANGE
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH (turn, STRIP_WIDTH) {
    const uint column = turn * ITEMS + item;
    const int4 place = places[column / STRIP_WIDTH];
    const int x = column % STRIP_WIDTH;
    EACH (y, TILE_HEIGHT) {
      if (x < place.y && y < place.z) {
        const float value = rows[y][column];
        store_run(output + (place.x + OUTPUT_INDEX(0, 0, y, x)), &value, 1);
      }
    }
  }
#endif
}
