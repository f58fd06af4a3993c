// A view tells products.h where a kernel's matrices lie. It defines
//
//   PRODUCTS, PRODUCT_FILTERS   independent products, and the rows of each
//   SPLIT_DISTANCE              from one split's sums to the next in the target
//   PIXEL_TILES                 the tiles of each that a team takes at a time
//   TAP_SHIFT(tap)              how many slots further on a tap finds its pixels
//   Origin, origin_of           what a loader remembers of a slot of a tile
//   spot_of                     where that slot's value for a step, a chunk and a lane of a cell lies
//   target_of                   where the sum for a filter and a column of a tile goes

// Exact while slot × divisor is under 2³¹. Where the divisor is an argument, a kernel then divides once, and
// not for each slot.
INLINE uint small_quotient(const uint slot, const uint divisor) {
  return mul_hi(2 * slot, CEIL_DIV(0x80000000u, divisor));
}

typedef struct {
  int index;
  bool real;  // or else a value is zero, and a sum is dropped
} Spot;
