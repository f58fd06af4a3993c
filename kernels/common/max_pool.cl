// A layer's pooling as a launch of its own, with a work-item for each 16 bytes of a pooled pixel.

#include "pool.h"

#ifdef QUANTIZED
typedef OUTPUT_TYPE Output;
#else
typedef element Output;
#endif
#define LANES (HALF ? 8 : 16)

kernel void max_pool(global const Output* restrict unpooled, global Output* restrict output,
                     SLICES_PARAMETER const int4 sizes) {
  ENTER_OUTPUT;
  uint n = get_global_id(0);
  const int filter = LANES * peel(&n, FILTERS / LANES), x = peel(&n, POOLED_WIDTH),
            y = peel(&n, POOLED_HEIGHT);
  if (n >= BATCH) return;
  float largest[LANES], values[LANES];
  EACH (tap, POOL_KERNEL * POOL_KERNEL) {
    const int row = n * OUT_HEIGHT + under_pool(y, tap / POOL_KERNEL, OUT_HEIGHT);
    const int pixel = row * OUT_WIDTH + under_pool(x, tap % POOL_KERNEL, OUT_WIDTH);
    const uint4 bits = *(global const uint4*)(unpooled + pixel * FILTERS + filter);
    EACH (i, LANES) values[i] = READ((const Output*)&bits, i);
    EACH (i, LANES) largest[i] = tap ? greater_or_nan(largest[i], values[i]) : values[i];
  }
#ifdef QUANTIZED  // A byte is stored from a float's bits.
  EACH (i, LANES) largest[i] = as_float((int)largest[i]);
#endif
  EACH (i, LANES / 4) store_aligned(output + POOLED_INDEX(n, filter, y, x) + 4 * i, largest + 4 * i, 4);
}
