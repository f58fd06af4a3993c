// The last step of every algorithm: add the bias, apply the activation, and write the output.
//
// STORE_RUN   outputs in one store: pixels of a row in NCHW, filters in NHWC

#include "tensor.h"

#define STORE_FILTERS (NHWC ? STORE_RUN : 1)
#define STORE_PIXELS (NHWC ? 1 : STORE_RUN)

// An activation is a clamp to `range`. Unlike fmax and clamp, these comparisons keep a NaN.
#define OUTPUT_PARAMETERS \
  global const element* restrict bias, global element* restrict output, const float2 range
#define OUTPUT_ARGUMENTS bias, output, range

INLINE float activate(const float value, const float2 range) {
  const float raised = value < range.x ? range.x : value;
  return raised > range.y ? range.y : raised;
}

// Writes a run of sums, the first of which belongs to `filter` and lies at `index`.
INLINE void finish_run(const float* sums, const int filter, const int index, OUTPUT_PARAMETERS) {
  float values[STORE_RUN];
  EACH (i, STORE_RUN) values[i] = activate(sums[i] + READ(bias, filter + i % STORE_FILTERS), range);
  store_run(output + index, values, STORE_RUN);
}
