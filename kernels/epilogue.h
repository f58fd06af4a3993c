// The epilogue of every convolution kernel: the bias, the residual, the activation and the store.
//
//   output = activation(sum + bias + residual)      EPILOGUE_RESIDUAL is EPILOGUE_BEFORE
//   output = activation(sum + bias) + residual      EPILOGUE_RESIDUAL is EPILOGUE_AFTER
//
// EPILOGUE_GAINS        the FILTERS biases are followed by as many gains, each of which multiplies sum + bias
// EPILOGUE_ACTIVATION   a number from epilogue_numbers.h. Its own constants are an argument, so one program
//                       serves ReLU, ReLU6 and no activation.
//
// Plugins include this file too, so its new names have a prefix that theirs are unlikely to have.

#include "tensor.h"
#include "common/epilogue_values.h"

// A kernel goes over a batch of its outputs once in each pass. With a residual there are two passes: the
// first only issues the residual's loads, so that all of them are in flight before any is waited for.
#define EPILOGUE_LOAD 0
#define EPILOGUE_STORE 1
#define EACH_EPILOGUE_PASS(pass) \
  _Pragma("unroll") for (int pass = !EPILOGUE_RESIDUAL; pass <= EPILOGUE_STORE; ++pass)

// One pass for the 1, 2 or 4 adjacent outputs at `index`, whose sums include their bias and gain. `held`
// keeps their residual from the first pass to the second.
INLINE void epilogue_pass(const int pass, float* held, const float* sums, const int index, const int width,
                          OUTPUT_PARAMETERS) {
#if EPILOGUE_RESIDUAL
  if (pass == EPILOGUE_LOAD) load_aligned(held, residual + index, width);
#endif
  if (pass != EPILOGUE_STORE) return;
  float values[4];
  EACH (i, width)
    values[i] = epilogue_output(sums[i], EPILOGUE_RESIDUAL ? held[i] : 0, bias, epilogue_constants);
#ifdef OUTPUT_WIDENED  // see common/storage.h
  STORE_ALIGNED(global, (global float*)output + index, values, width)
#else
  store_aligned(output + index, values, width);
#endif
}

// The same for sums without their bias. The first belongs to `filter`. Adjacent outputs are filters in NHWC,
// and pixels of one filter in NCHW.
INLINE void epilogue_pass_with_bias(const int pass, float* held, const ACCUMULATOR_TYPE* sums,
                                    const int filter, const int index, const int width, OUTPUT_PARAMETERS) {
  float biased[4];
  EACH (i, width) biased[i] = EPILOGUE_WITH_BIAS(sums[i], bias, filter + (NHWC ? i : 0));
  epilogue_pass(pass, held, biased, index, width, OUTPUT_ARGUMENTS);
}

#ifdef STORE_RUN
// The whole epilogue in one call, for STORE_RUN adjacent outputs: see docs/reference/plugins.md.
INLINE void finish_run(const ACCUMULATOR_TYPE* sums, const int filter, const int index, OUTPUT_PARAMETERS) {
  float held[4];
  EACH_EPILOGUE_PASS (pass)
    epilogue_pass_with_bias(pass, held, sums, filter, index, STORE_RUN, OUTPUT_ARGUMENTS);
}
#endif
