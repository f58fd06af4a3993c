// Copies between a layer's tensor and one that is stored otherwise, for kernels that do not include
// storage.h. A work-item takes OWN_CHANNELS of a pixel's CHANNELS.
//
// NHWC                          the layer's layout
// VECTOR, STORED_VECTOR         adjacent channels in one access to the layer's tensor, and to the other
// IN_PLANES, WIDENED, SHUFFLE   see storage.h
// INTO_STORAGE                  the direction
//
// For a part of a concatenation, `others` has its first element, and the other parts' channels and pixels.

#include "stored_index.h"

#define SHARES CEIL_DIV(CHANNELS, OWN_CHANNELS)

kernel void copy_storage(global const element* restrict from, global element* restrict to, const int4 sizes,
                         const int4 others) {
  // Neighbouring work-items take what is adjacent in the storage.
  uint n = get_global_id(0), share = IN_PLANES ? 0 : peel(&n, SHARES);
  const int x = peel(&n, sizes.s2), y = peel(&n, sizes.s1);
  if (IN_PLANES) share = peel(&n, SHARES);
  if (n >= sizes.s0) return;
  const int pitch = sizes.s1 * sizes.s2 + others.z;
  EACH (i, OWN_CHANNELS / VECTOR) {
    const int first = share * OWN_CHANNELS + i * VECTOR;
    if (CHANNELS % OWN_CHANNELS && first >= CHANNELS) return;
    const int plain = stored_index(!NHWC, 1, CHANNELS, sizes.s1, sizes.s2, n, first, y, x);
    float values[4];
    if (INTO_STORAGE) load_aligned(values, from + plain, VECTOR);
    EACH (j, VECTOR / STORED_VECTOR) {
      float* own = values + j * STORED_VECTOR;
      const int c = first + j * STORED_VECTOR;
      const int stored = IN_PLANES && SHUFFLE == 1
                             ? others.x + index_in_part(CHANNELS + others.y, pitch, sizes.s2, n, c, y, x)
                             : stored_index(IN_PLANES, SHUFFLE, CHANNELS, sizes.s1, sizes.s2, n, c, y, x);
      if (WIDENED && INTO_STORAGE) {
        STORE_ALIGNED(global, (global float*)to + stored, own, STORED_VECTOR)
      } else if (WIDENED) {
        LOAD_ALIGNED(global, own, (global const float*)from + stored, STORED_VECTOR)
      } else if (INTO_STORAGE) {
        store_aligned(to + stored, own, STORED_VECTOR);
      } else {
        load_aligned(own, from + stored, STORED_VECTOR);
      }
    }
    if (!INTO_STORAGE) store_aligned(to + plain, values, VECTOR);
  }
}
