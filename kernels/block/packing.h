// How the block kernels' packed weights order their filters, in octets: the eight columns of an instruction.

#include "base.h"

// The filter in a column of an octet. With a `run` of 4 or 8, two or four octets are interleaved so that
// each lane gets that many adjacent filters, and stores them at once.
INLINE int filter_at(const uint octet, const uint column, const int run) {
  return octet / (run / 2) * 4 * run + column / 2 * run + octet % (run / 2) * 2 + column % 2;
}

// An octet's biases are four vectors, one for each lane of a quad, just as its four sums begin.
INLINE void pack_bias(global float4* vectors, const int column, const float bias) {
  EACH (row, 2) ((global float*)vectors)[column / 2 * 4 + 2 * row + column % 2] = bias;
}
