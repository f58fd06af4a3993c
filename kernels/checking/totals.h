// What a comparison finds, as a float4: (sum of squared differences, sum of squared expected values, largest
// difference, values that are not finite). Each work-group writes these for its share of the elements.
//
// ITEMS   work-items in a work-group

#include "base.h"

INLINE float4 with_element(const float4 total, const float value, const float expected) {
  const float difference = value - expected;
  return (float4)(total.x + difference * difference, total.y + expected * expected,
                  fmax(total.z, fabs(difference)), total.w + !isfinite(value));
}

// Joins the totals of a work-group's items. All of them must call it.
INLINE void store_total(const float4 total, local float4* each, global float4* totals) {
  each[get_local_id(0)] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0)) return;
  float4 sum = 0;
  float largest = 0;
  for (int i = 0; i < ITEMS; ++i) sum += each[i], largest = fmax(largest, each[i].z);
  totals[get_group_id(0)] = (float4)(sum.xy, largest, sum.w);
}
