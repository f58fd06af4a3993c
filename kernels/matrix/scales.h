// Powers of two that bring floats into the range of halves, for the format F16 with two parts.
//
// A set of values is scaled so that its largest lies in [2¹³, 2¹⁵). Those down to 2⁻¹⁶ of it then keep 22
// bits, and smaller ones are off by at most 2⁻³⁸ of it. A set is one filter's weights, or the inputs that one
// step multiplies for one pixel. Where taps share their rows of B, it is all rows of a consumer's tile, which
// lie in one image, and it may leave out fill values: see input_scales.h.
//
// A set shares one `exponent`: the top byte of its largest magnitude as a float, with the other bits cleared.
// Read as a float, that is a power of two. It is passed as those bits, which are ordered like integers.

#include "base.h"

#define EXPONENT(power) ((uint)(power) << 23)
#define EXPONENT_MASK 0x7f000000u
// No exponent is smaller, so that the two factors below are normal floats.
#define LEAST_EXPONENT EXPONENT(28)

// 2¹³ over that power of two.
INLINE float scale_for(const uint exponent) { return as_float(EXPONENT(2 * 127 + 13) - exponent); }

// A sum of scaled products is multiplied by this for its inputs, and at the end by its weights' power of two.
// This takes out both factors of 2¹³, so the total in between is about as large as a sum of the inputs.
INLINE uint unscale_for(const uint exponent) { return exponent - EXPONENT(26); }
