// What the epilogue does to one sum, and the parameters that it needs. See epilogue.h, which adds the loads
// and stores. A kernel may define EPILOGUE_VALUE as a vector type, to finish whole vectors, and
// EPILOGUE_EXP and EPILOGUE_EXP2 as its own exponentials.

#include "base.h"
#include "epilogue_numbers.h"

// An activation's constants: a clamp's bounds, or a leaky ReLU's slope.
typedef float2 EpilogueConstants;
#define EPILOGUE_LOW(constants) (constants).x
#define EPILOGUE_HIGH(constants) (constants).y
#define EPILOGUE_SLOPE(constants) (constants).x

#ifdef QUANTIZED
#include "quantization.h"
#define EPILOGUE_BIAS_TYPE Requantization
#define EPILOGUE_OUTPUT_TYPE OUTPUT_TYPE
#else
#define EPILOGUE_BIAS_TYPE element
#define EPILOGUE_OUTPUT_TYPE element
#endif

#define EPILOGUE_BIAS_PARAMETER global const EPILOGUE_BIAS_TYPE *restrict bias
#if EPILOGUE_RESIDUAL
#define OUTPUT_PARAMETERS                                                \
  EPILOGUE_BIAS_PARAMETER, global EPILOGUE_OUTPUT_TYPE *restrict output, \
      const EpilogueConstants epilogue_constants, global const EPILOGUE_OUTPUT_TYPE *restrict residual
#define OUTPUT_ARGUMENTS bias, output, epilogue_constants, residual
#else
#define OUTPUT_PARAMETERS                                                \
  EPILOGUE_BIAS_PARAMETER, global EPILOGUE_OUTPUT_TYPE *restrict output, \
      const EpilogueConstants epilogue_constants
#define OUTPUT_ARGUMENTS bias, output, epilogue_constants
#endif

#ifndef EPILOGUE_VALUE
#define EPILOGUE_VALUE float
#endif
typedef EPILOGUE_VALUE EpilogueValue;
#ifndef EPILOGUE_EXP
#define EPILOGUE_EXP exp
#define EPILOGUE_EXP2 exp2
#endif

#ifdef EPILOGUE_PTX
#include "common/epilogue_ptx.h"
#else
// Unlike fmax and clamp, these comparisons keep a NaN.
INLINE EpilogueValue epilogue_clamp(const EpilogueValue x, const EpilogueConstants constants) {
  const EpilogueValue raised = x < EPILOGUE_LOW(constants) ? EPILOGUE_LOW(constants) : x;
  return raised > EPILOGUE_HIGH(constants) ? EPILOGUE_HIGH(constants) : raised;
}

INLINE EpilogueValue epilogue_exp2(const EpilogueValue x) { return EPILOGUE_EXP2(x); }

INLINE EpilogueValue epilogue_sigmoid(const EpilogueValue x) { return 1 / (1 + EPILOGUE_EXP(-x)); }

// x · sigmoid(gate)
INLINE EpilogueValue epilogue_gated(const EpilogueValue x, const EpilogueValue gate) {
  return x * epilogue_sigmoid(gate);
}
#endif

// x · Φ(x), in a third of the instructions that erfc takes. The logarithm of the tail Φ(-|x|) is a minimax
// polynomial, which falls for ever. So the tail is within 1e-7 everywhere, and within 3e-6 of itself up to 6.
// For 16-bit tensors a shorter one is within 4e-6 of it there, a sixtieth of their rounding.
INLINE EpilogueValue epilogue_gelu(const EpilogueValue x) {
#if HALF
  const float coefficients[] = {-1.79376765e-6f, 6.07259376e-5f,  -9.23184270e-4f, 8.47684278e-3f,
                                -5.38909317e-2f, -4.58541589e-1f, -1.15121437e+0f, -1.00000000e+0f};
#else
  const float coefficients[] = {-1.56816640e-8f, 5.15104432e-7f,  -7.21048855e-6f, 5.41725640e-5f,
                                -2.01754883e-4f, -1.63277786e-4f, 7.14673242e-3f,  -5.25741540e-2f,
                                -4.59179521e-1f, -1.15110838e+0f, -1.00000000e+0f};
#endif
  EpilogueValue logarithm = coefficients[0];
  EACH (i, sizeof(coefficients) / sizeof(float) - 1) logarithm = logarithm * fabs(x) + coefficients[i + 1];
  const EpilogueValue tail = epilogue_exp2(logarithm);
  return x * (x > 0 ? 1 - tail : tail);
}

// The activation with this number, which must be a constant.
INLINE EpilogueValue epilogue_function(const int activation, const EpilogueValue x,
                                       const EpilogueConstants constants) {
  switch (activation) {
    case EPILOGUE_CLAMP:
      return epilogue_clamp(x, constants);
    case EPILOGUE_LEAKY_RELU:
      return x < 0 ? x * EPILOGUE_SLOPE(constants) : x;
    case EPILOGUE_SILU:
      return epilogue_gated(x, x);
    case EPILOGUE_GELU:
      return epilogue_gelu(x);
    case EPILOGUE_GELU_TANH:  // (1 + tanh(u)) / 2 is sigmoid(2u), and u is √(2 / π) · (x + 0.044715 x³).
      return epilogue_gated(x, x * (1.5957691216f + 0.0713548163f * x * x));
    case EPILOGUE_HARDSWISH:
      return x * (clamp(x + 3, 0.0f, 6.0f) * (1.0f / 6));
    case EPILOGUE_SIGMOID:
      return epilogue_sigmoid(x);
    case EPILOGUE_SCALE:
      return x * EPILOGUE_SLOPE(constants);
    default:
      return tanh(x);
  }
}

#define epilogue_activate(x, constants) epilogue_function(EPILOGUE_ACTIVATION, x, constants)

// One output, from a sum that already includes its bias.
INLINE EpilogueValue epilogue_apply(const EpilogueValue sum, const EpilogueValue residual,
                                    const EpilogueConstants constants) {
  const EpilogueValue y =
      epilogue_activate(EPILOGUE_RESIDUAL == EPILOGUE_BEFORE ? sum + residual : sum, constants);
  return EPILOGUE_RESIDUAL == EPILOGUE_AFTER ? y + residual : y;
}

#define EPILOGUE_GAIN(bias, filter) (EPILOGUE_GAINS ? READ(bias, FILTERS + (filter)) : 1)

// A kernel that also serves quantised layers takes these two steps, from an accumulator to what it stores.
#ifdef QUANTIZED
#include "requantization.h"
#else
#define EPILOGUE_WITH_BIAS(sum, bias, filter) (((sum) + READ(bias, filter)) * EPILOGUE_GAIN(bias, filter))
#define epilogue_output(sum, residual, bias, constants) epilogue_apply(sum, residual, constants)
#endif
