// The end of epilogue_values.h for a quantised layer. See quantization.h for its numbers.

#define EPILOGUE_WITH_BIAS(sum, bias, filter)                                               \
  ((float)((sum) + FILTER_INTEGERS(bias)[filter]) * FILTER_FACTORS(bias, FILTERS)[filter] + \
   FILTER_SHIFTS(bias, FILTERS)[filter])

// One output, from a sum that has its offset, factor and shift. An integer is the low byte of the result's
// bits.
INLINE EpilogueValue epilogue_output(EpilogueValue x, EpilogueValue residual,
                                     global const Requantization* restrict q,
                                     const EpilogueConstants constants) {
  if (EPILOGUE_RESIDUAL) {
    x = epilogue_clamp(x, (float2)(q->sums_low, q->sums_high));
    x = (x + q->sums_rounder - q->sums_rounder) * q->sums_factor;
    residual = (residual - q->residual_zero_point) * q->residual_factor;
  }
  if (FLOAT_OUTPUT) return epilogue_apply(x, residual, constants);
  if (COUNTS_IN_STEPS) {
    const float2 bounds = clamp(constants * q->inverse_scale, q->low, q->high);
    x = epilogue_apply(x, residual, bounds);
  } else {
    x = epilogue_clamp(epilogue_apply(x, residual, constants) * q->inverse_scale, (float2)(q->low, q->high));
  }
  return x + ROUNDER + q->zero_point;
}
