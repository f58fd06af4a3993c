// A layer's pooling as a launch of its own, with a work-item for each eight channels of a pooled pixel.

#include "pool.h"

kernel void max_pool(global const element* restrict unpooled, global element* restrict output,
                     SLICES_PARAMETER const int4 sizes) {
  ENTER_OUTPUT;
  uint n = get_global_id(0);
  const int filter = 8 * peel(&n, FILTERS / 8), x = peel(&n, POOLED_WIDTH), y = peel(&n, POOLED_HEIGHT);
  if (n >= BATCH) return;
  float largest[8], values[8];
  EACH (tap, POOL_KERNEL * POOL_KERNEL) {
    const int row = n * OUT_HEIGHT + under_pool(y, tap / POOL_KERNEL, OUT_HEIGHT);
    const int pixel = row * OUT_WIDTH + under_pool(x, tap % POOL_KERNEL, OUT_WIDTH);
    const uint4 bits = *(global const uint4*)(unpooled + pixel * FILTERS + filter);
    EACH (i, 8) values[i] = READ((const element*)&bits, i);
    EACH (i, 8) largest[i] = tap ? greater_or_nan(largest[i], values[i]) : values[i];
  }
  EACH (i, 2) store_aligned(output + POOLED_INDEX(n, filter, y, x) + 4 * i, largest + 4 * i, 4);
}
