// The epilogue for a rectangle of one filter's outputs that a work-item holds in registers.
//
// OUTPUT_ROWS, OUTPUT_COLUMNS   the rectangle's size, defined by the including kernel
// STORE_WIDTH                   pixels in one store; 1 in NHWC

#include "epilogue.h"

// `filter_bias` is an argument so that the caller can load it well ahead.
INLINE void store_output_tile(const float* sums, const float filter_bias, const int n, const int filter,
                              const int top, const int left, OUTPUT_PARAMETERS, const int4 sizes) {
  float held[OUTPUT_ROWS * OUTPUT_COLUMNS];
  const float gain = EPILOGUE_GAIN(bias, filter);
  EACH_EPILOGUE_PASS (pass)
    EACH (y, OUTPUT_ROWS)
      EACH (vector, OUTPUT_COLUMNS / STORE_WIDTH) {
        const int x = vector * STORE_WIDTH, first = y * OUTPUT_COLUMNS + x;
        if (top + y >= OUT_HEIGHT || left + x >= OUT_WIDTH) continue;
        float biased[STORE_WIDTH];
        EACH (i, STORE_WIDTH) biased[i] = (sums[first + i] + filter_bias) * gain;
        epilogue_pass(pass, held + first, biased, OUTPUT_INDEX(n, filter, top + y, left + x), STORE_WIDTH,
                      OUTPUT_ARGUMENTS);
      }
}
