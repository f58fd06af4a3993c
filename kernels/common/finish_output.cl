// The epilogue as a kernel of its own, with a work-item for each STORE_WIDTH adjacent outputs.
//
// With SPLIT_K above 1 it adds the partial sums of split-K, always in the same order, and then the bias.
// Otherwise it works in place, on an output to which a plugin's kernel has already added the bias.

#include "split_k.h"
#include "common/window.h"

#define PLANE (OUT_DEPTH * OUT_HEIGHT * OUT_WIDTH)

kernel void finish_output(
#if SPLIT_K > 1
    global const ACCUMULATOR_TYPE* restrict partials,
#endif
    OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_OUTPUT;
  const uint elements = OUTPUT_ELEMENTS, index = get_global_id(0) * STORE_WIDTH;
  if (index >= elements) return;
  const int filter = NC4HW4 ? index / (4 * PLANE) % (STORED_FILTERS / 4) * 4 + index % 4
                            : (NHWC ? index : index / PLANE) % FILTERS;

  float sums[4] = {0}, held[4];
  if (NC4HW4 && filter >= FILTERS) {  // Such padding is stored one element at a time.
    store_aligned(output + index, sums, 1);
    return;
  }
#if SPLIT_K > 1
  ACCUMULATOR_TYPE totals[4] = {0};
  EACH (split, SPLIT_K) {
    ACCUMULATOR_TYPE partial[4];
    LOAD_ALIGNED_AS(ACCUMULATOR_TYPE, global, partial, partials + (split * elements + index), STORE_WIDTH)
    EACH (i, STORE_WIDTH) totals[i] += partial[i];
  }
  EACH (i, STORE_WIDTH) sums[i] = EPILOGUE_WITH_BIAS(totals[i], bias, filter + (NHWC || NC4HW4 ? i : 0));
#else
  load_aligned(sums, output + index, STORE_WIDTH);
  EACH (i, STORE_WIDTH) sums[i] *= EPILOGUE_GAIN(bias, filter + (NHWC || NC4HW4 ? i : 0));
#endif
  const uint in_tensor = index + SKIPPED(index, FILTERS, OUTPUT_TENSOR_CHANNELS, NHWC ? 1 : PLANE);
  EACH_EPILOGUE_PASS (pass) epilogue_pass(pass, held, sums, in_tensor, STORE_WIDTH, OUTPUT_ARGUMENTS);
}
