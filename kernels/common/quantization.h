// A quantised layer's scales and zero points, which are data so that layers share programs. The caller gives
// them in the place of the bias, and prepare_requantization.cl works out what the epilogue needs:
//
//   bias             QuantizationHeader, int biases[filters], float weight_scales[filters],
//                    float real_biases[filters]
//   requantization   Requantization, int offsets[filters], float factors[filters], float shifts[filters],
//                    and a vector to spare
//
// Kernels sum pixel · weight, with the input's zero point in the padding. A filter's offset is its bias less
// the zero point times the sum of its weights, so (sum + offset) · factor + shift is its result.

#include "base.h"

typedef struct {
  float input_scale;
  int input_zero_point;
  float output_scale;
  int output_zero_point;
  float residual_scale;
  int residual_zero_point;
  // Unless this scale is 0, a result is rounded to `low` to `high` steps of it before a residual is added.
  float sums_scale, sums_low, sums_high;
} QuantizationHeader;

typedef struct {
  uint4 padding;  // the input's zero point in each byte, as it is multiplied
  float sums_low, sums_high, sums_rounder, sums_factor;
  float residual_zero_point, residual_factor;
  // The output's zero point is origin + odd. The origin is even, so adding it before rounding changes no tie.
  float inverse_scale, origin, odd;
} Requantization;

#define FILTER_INTEGERS(header) ((global const int*)((header) + 1))
#define FILTER_FACTORS(header, filters) ((global const float*)((header) + 1) + (filters))
#define FILTER_SHIFTS(header, filters) (FILTER_FACTORS(header, filters) + (filters))

// The bounds of an unrounded 8-bit output whose type starts at `least`, with those of a clamp if it has one.
INLINE float2 byte_bounds(const int least, const bool clamps, global const Requantization* restrict q,
                          const float2 constants) {
  const float2 type = (float2)(least, least + 255) - q->odd;
  return clamps ? clamp(constants * q->inverse_scale + q->origin, type.x, type.y) : type;
}

// A float below 2²² in size is rounded to nearest even by adding this. Its low bits are then the integer.
#define ROUNDER 0x1.8p23f

// A clamp's bounds can join those of the output's type. Such an epilogue counts in steps of the output's
// scale throughout, and any other in real numbers. Its shifts, or else its residual, bring the origin.
#define COUNTS_IN_STEPS \
  (EPILOGUE_ACTIVATION == EPILOGUE_CLAMP && EPILOGUE_RESIDUAL != EPILOGUE_AFTER && !FLOAT_OUTPUT)
