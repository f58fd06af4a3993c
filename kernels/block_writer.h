// Writes a block of one filter's outputs from registers. In NHWC, STORE_RUN must be 1.
//
// BLOCK_HEIGHT, BLOCK_WIDTH   the block's size, defined by the including kernel

#include "epilogue.h"

// `shift` is the filter's bias, which the caller can load well ahead.
INLINE void write_block(const float* sums, const float shift, const int n, const int filter, const int top,
                        const int left, global element* output, const float2 range, const int4 sizes) {
  EACH (y, BLOCK_HEIGHT)
    EACH (run, BLOCK_WIDTH / STORE_RUN) {
      const int x = run * STORE_RUN;
      if (top + y >= OUT_HEIGHT || left + x >= OUT_WIDTH) continue;
      float values[STORE_RUN];
      EACH (i, STORE_RUN) values[i] = activate(sums[y * BLOCK_WIDTH + x + i] + shift, range);
      store_run(output + OUTPUT_INDEX(n, filter, top + y, left + x), values, STORE_RUN);
    }
}
