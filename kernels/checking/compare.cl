// Compares an output with the expected one: see totals.h.
//
// A GPU's work-items are interleaved element by element (`chunk` is 1), and a CPU's take long chunks.
//
// ROUNDING   of an image's values as they are stored, which is no error: an amount, and a share of the value

#include "image/pixels.h"
#include "totals.h"

// The nearest number to `expected` that is stored as `value`.
INLINE float unrounded(const float value, const float expected) {
  const float2 rounding = (float2)(ROUNDING);
  const float slack = rounding.x + rounding.y * fabs(value);
  return rounding.x > 0 && isfinite(value) ? clamp(expected, value - slack, value + slack) : value;
}

kernel void compare(global const STORED_TYPE* output, global const float* expected, global float4* totals,
                    const uint count, const uint chunk) {
  local float4 each[ITEMS];
  float4 total = 0;
  for (ulong first = get_global_id(0) * chunk; first < count; first += get_global_size(0) * chunk) {
    for (uint i = first; i < min((uint)first + chunk, count); ++i)
      total = with_element(total, unrounded(READ_AS(STORED_TYPE, output, i), expected[i]), expected[i]);
  }
  store_total(total, each, totals);
}
