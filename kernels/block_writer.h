// Writes a block of one filter's outputs from registers. In NHWC, STORE_RUN must be 1.
//
// BLOCK_HEIGHT, BLOCK_WIDTH   the block's size, defined by the including kernel

#include "epilogue.h"

INLINE void write_block(const float* sums, const int n, const int filter, const int top, const int left,
                        OUTPUT_PARAMETERS, const int4 sizes) {
  EACH (y, BLOCK_HEIGHT) {
    EACH (run, BLOCK_WIDTH / STORE_RUN) {
      const int x = run * STORE_RUN;
      if (top + y < OUT_HEIGHT && left + x < OUT_WIDTH) {
        const int index = OUTPUT_INDEX(n, filter, top + y, left + x);
        finish_run(sums + y * BLOCK_WIDTH + x, filter, index, OUTPUT_ARGUMENTS);
      }
    }
  }
}
