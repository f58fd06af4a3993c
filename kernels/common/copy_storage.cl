// Copies between an NHWC tensor and one that is stored otherwise, for kernels that do not include storage.h.
// A work-item takes OWN_CHANNELS of a pixel's CHANNELS, in vectors of VECTOR that are adjacent on both sides.
//
// IN_PLANES, WIDENED, SHUFFLE   see storage.h
// INTO_STORAGE                  the direction

#include "stored_index.h"

kernel void copy_storage(global const element* restrict from, global element* restrict to, const int4 sizes) {
  uint n = get_global_id(0);
  const int first = peel(&n, CHANNELS / OWN_CHANNELS) * OWN_CHANNELS;
  const int x = peel(&n, sizes.s2), y = peel(&n, sizes.s1);
  if (n >= sizes.s0) return;
  EACH (i, OWN_CHANNELS / VECTOR) {
    const int plain = get_global_id(0) * OWN_CHANNELS + i * VECTOR;
    const int stored =
        stored_index(IN_PLANES, SHUFFLE, CHANNELS, sizes.s1, sizes.s2, n, first + i * VECTOR, y, x);
    float values[4];
    if (WIDENED && !INTO_STORAGE) {
      LOAD_ALIGNED(global, values, (global const float*)from + stored, VECTOR)
    } else {
      load_aligned(values, from + (INTO_STORAGE ? plain : stored), VECTOR);
    }
    if (WIDENED && INTO_STORAGE) {
      STORE_ALIGNED(global, (global float*)to + stored, values, VECTOR)
    } else {
      store_aligned(to + (INTO_STORAGE ? stored : plain), values, VECTOR);
    }
  }
}
