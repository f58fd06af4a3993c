// How matrix_block.cl computes an int8 block exactly with the instruction for halves.
//
// A weight is the half of the same value. A pixel is its byte less a centre, times UNIT: a subnormal half,
// whose bits are its sign and that number. So the sums count whole UNITs, of which a float holds 2²⁴, and
// converting a float to a half is all it takes to round it to whole steps.
//
// The centre is the zero point, so that padding is zeros. A projection has no padding but the longest sums,
// and centring its pixels in their type's range lets those be twice as long.
//
// matrix_block_gains.cl makes what a layer has in the place of its bias:
//
//   GainsHeader, PairGains[filters / 2]

#define UNIT 0x1p-24f

typedef struct {
  Requantization requantization;
  uint low, high;  // Before the last layer: the bounds of the next one's pixels, each as a pair of halves.
} GainsHeader;

// For two adjacent filters. Before the last layer, sum · factor + shift is the next one's pixel, unrounded.
// The last has (sum / UNIT + offset) · factor + shift, as in quantization.h.
typedef struct __attribute__((aligned(16))) {
  float factors[2], shifts[2], offsets[2];
} PairGains;
