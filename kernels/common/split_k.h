// Split-K: SPLIT_K parts of a launch each sum over their own range of K, and store partial sums in place of
// outputs. finish_output.cl then adds those up and runs the epilogue.
//
//   partials  [SPLIT_K][OUTPUT_ELEMENTS]     accumulators, each part in the output's layout

#include "epilogue.h"

#define STORED_FILTERS (NC4HW4 ? CEIL_DIV(FILTERS, 4) * 4 : FILTERS)
#define OUTPUT_ELEMENTS (BATCH * STORED_FILTERS * OUT_HEIGHT * OUT_WIDTH)

#if SPLIT_K > 1 && defined(QUANTIZED)  // The input's zero point lies with the bias.
#define RESULT_PARAMETERS EPILOGUE_BIAS_PARAMETER, global int* restrict partials
#define RESULT_ARGUMENTS bias, partials
#elif SPLIT_K > 1
#define RESULT_PARAMETERS global float* restrict partials
#define RESULT_ARGUMENTS partials
#else
#define RESULT_PARAMETERS OUTPUT_PARAMETERS
#define RESULT_ARGUMENTS OUTPUT_ARGUMENTS
#endif
