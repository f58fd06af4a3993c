// Finds the exponent of each filter's weights (see scales.h), with a work-group for each filter.
//
//   exponents  [GROWTH_COUNT][FILTERS]
//
// FILTER_WEIGHTS   in one filter
// GROWTHS          for each GEMM that uses these filters, the most that its transform can enlarge them by

#include "scales.h"

#define ITEMS 64

constant float growths[] = {GROWTHS};

kernel void matrix_weight_exponents(global const element* restrict weights, global uint* restrict exponents) {
  local float maxima[ITEMS];
  const int filter = get_group_id(0), item = get_local_id(0);
  float largest = 0;
#pragma unroll 8
  for (int i = item; i < FILTER_WEIGHTS; i += ITEMS)
    largest = fmax(largest, fabs(READ(weights, filter * FILTER_WEIGHTS + i)));
  maxima[item] = largest;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH (other, ITEMS) largest = fmax(largest, maxima[other]);
  for (int i = item; i < GROWTH_COUNT; i += ITEMS)
    exponents[i * FILTERS + filter] = max(as_uint(largest * growths[i]) & EXPONENT_MASK, LEAST_EXPONENT);
}
