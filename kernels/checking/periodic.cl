// Fills a tensor with copies of a small table, or compares it with them. The convolution of a periodic input
// is periodic too, so the host can compute every expected output in float64.
//
//   tensor  [batch][channels / block][depth][height][width][block]
//   table   [period.channels][period.y][period.x]
//
// size     (batch, channels, height, width)
// slices   (depth, first, end, 0): each slice of a volume holds the same, and only some are compared
// period   (channels, y, x, channels after which the table starts again)
// layout   (block, work-items that share a row). The block is 1 in NCHW, 4 in nc4hw4 and all channels in
// NHWC.

#include "image/pixels.h"
#include "totals.h"

typedef struct {
  int channel, z, y, x;  // x is this work-item's first
  uint start, table_start;
} Row;

#define EACH_ROW(number)                                                                                  \
  for (ulong number = get_global_id(0);                                                                   \
       number < (ulong)size.s0 * CEIL_DIV(size.s1, layout.x) * layout.x * slices.s0 * size.s2 * layout.y; \
       number += get_global_size(0))

INLINE Row row_at(const ulong number, const int4 size, const int4 slices, const int4 period,
                  const int2 layout) {
  const uint sharing = layout.x * layout.y, within = number % sharing, line = number / sharing;
  Row row;
  row.channel = line / size.s2 / slices.s0 % CEIL_DIV(size.s1, layout.x) * layout.x + within % layout.x;
  row.z = line / size.s2 % slices.s0, row.y = line % size.s2, row.x = within / layout.x;
  row.start = line * size.s3 * layout.x + within % layout.x;
  row.table_start = (row.channel % period.s3 % period.s0 * period.s1 + row.y % period.s1) * period.s2;
  return row;
}

// Runs over x from `first` up to `end`. `column` is x % period.s2, kept up without a division.
#define EACH_COLUMN(x, column, first, end)                                               \
  for (uint x = (first), column = x % period.s2, step = layout.y % period.s2; x < (end); \
       x += layout.y, column += step, column -= column >= period.s2 ? period.s2 : 0)

kernel void fill_periodic(global STORED_TYPE* tensor, global const float* table, const int4 size,
                          const int4 slices, const int4 period, const int2 layout) {
  EACH_ROW (number) {
    const Row row = row_at(number, size, slices, period, layout);
    EACH_COLUMN (x, column, row.x, size.s3)
      WRITE_AS(STORED_TYPE, tensor, row.start + x * layout.x, table[row.table_start + column]);
  }
}

// Only the outputs in `box`, which is (top, left, bottom, right) with the last two excluded.
kernel void compare_periodic(global const STORED_TYPE* tensor, global const float* table, const int4 size,
                             const int4 slices, const int4 period, const int2 layout, const int4 box,
                             global float4* totals) {
  local float4 each[ITEMS];
  float4 total = 0;
  EACH_ROW (number) {
    const Row row = row_at(number, size, slices, period, layout);
    if (row.channel >= size.s1 || row.y < box.s0 || row.y >= box.s2) continue;
    if (row.z < slices.s1 || row.z >= slices.s2) continue;
    EACH_COLUMN (x, column, box.s1 + row.x, box.s3)
      total = with_element(total, READ_AS(STORED_TYPE, tensor, row.start + x * layout.x),
                           table[row.table_start + column]);
  }
  store_total(total, each, totals);
}
