// Reflect, replicate and circular padding. INSIDE and INPUT_INDEX of tensor.h then describe the padded input,
// as if it were stored, so a loader that asks them about each pixel needs no change. The index is no longer
// linear in y and x: a loader may not add the indices of two offsets, or take a vector across the edge.
//
//   reflect     c b | a b c d | c b
//   replicate   a a | a b c d | d d
//   circular    c d | a b c d | a b
//
// INPUT_PADDING_MODE   one of the numbers below. It is not defined for zeros.

#define PADDING_REFLECT 1
#define PADDING_REPLICATE 2
#define PADDING_CIRCULAR 3

// The stored coordinate that has the value of a padded one.
INLINE int stored_coordinate(const int at, const int size) {
  if (INPUT_PADDING_MODE == PADDING_REFLECT) return at < 0 ? -at : at < size ? at : size - 2 - (at - size);
  if (INPUT_PADDING_MODE == PADDING_CIRCULAR) return at < 0 ? at + size : at < size ? at : at - size;
  return clamp(at, 0, size - 1);
}

#define STORED_Y(y) stored_coordinate(y, HEIGHT)
#define STORED_X(x) stored_coordinate(x, WIDTH)
#define IN_IMAGE(y, x) (((uint)(y) < (uint)HEIGHT) & ((uint)(x) < (uint)WIDTH))

#undef INPUT_INDEX
#if NHWC
#define INPUT_INDEX(n, c, y, x) \
  ((((n) * HEIGHT + STORED_Y(y)) * WIDTH + STORED_X(x)) * INPUT_TENSOR_CHANNELS + (c))
#else
#define INPUT_INDEX(n, c, y, x) \
  ((((n) * INPUT_TENSOR_CHANNELS + (c)) * HEIGHT + STORED_Y(y)) * WIDTH + STORED_X(x))
#endif

// A tile may overhang the padding too, and finds zeros there.
#undef INSIDE
#define INSIDE(y, x)                                                 \
  (((uint)((y) + PAD_TOP) < (uint)(HEIGHT + PAD_TOP + PAD_BOTTOM)) & \
   ((uint)((x) + PAD_LEFT) < (uint)(WIDTH + PAD_LEFT + PAD_RIGHT)))
