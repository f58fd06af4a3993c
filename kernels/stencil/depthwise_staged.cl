// Depthwise and grouped convolution on small images in NCHW: see stencil.h.
//
// Short rows make short loads and stores. But the planes of consecutive groups, and of consecutive images,
// are one run of memory. So a work-group copies such a run to local memory in whole vectors, computes there,
// and copies its outputs back in the same way. In a slice of a wider tensor, a run has a gap after each
// image.
//
// ITEMS                       work-items in a work-group
// STAGED_GROUPS               groups in a run
// INPUT_COPY, OUTPUT_COPY     elements in one load or store of those copies

#define IMAGE_LOADS 0
#define CONSTANT_WEIGHTS 0

#include "stencil.h"

#define GROUP_INPUTS (GROUP_CHANNELS * HEIGHT * WIDTH)
#define GROUP_OUTPUTS (GROUP_FILTERS * OUT_HEIGHT * OUT_WIDTH)
#define INPUT_PASSES CEIL_DIV(STAGED_GROUPS* GROUP_INPUTS, ITEMS* INPUT_COPY)
#define OUTPUT_PASSES CEIL_DIV(STAGED_GROUPS* GROUP_OUTPUTS, ITEMS* OUTPUT_COPY)
#define OWN_ELEMENT(pass, width) (((pass) * ITEMS + (int)get_local_id(0)) * (width))

#define TILES_ACROSS CEIL_DIV(OUT_WIDTH, WORK_WIDTH)
#define TILES_DOWN CEIL_DIV(OUT_HEIGHT, WORK_HEIGHT)
#define GROUP_TILES (GROUP_FILTERS / WORK_FILTERS * TILES_DOWN * TILES_ACROSS)

// All loads are in flight before the first is waited for.
INLINE void copy_inputs(local float* to, global const element* from, const int first, const int count) {
  float loaded[INPUT_PASSES][INPUT_COPY];
  EACH (pass, INPUT_PASSES) {
    const int own = min(OWN_ELEMENT(pass, INPUT_COPY), count - INPUT_COPY);
    const int skipped = SKIPPED(first + own, CHANNELS, INPUT_TENSOR_CHANNELS, HEIGHT * WIDTH);
    load_aligned(loaded[pass], from + first + (own + skipped), INPUT_COPY);
  }
  EACH (pass, INPUT_PASSES) {
    const int own = OWN_ELEMENT(pass, INPUT_COPY);
    if (own < count) {
      STORE_ALIGNED(local, to + own, loaded[pass], INPUT_COPY)
    }
  }
}

// `first_group` counts through the batch.
INLINE void compute_tile(local float* sums, local const float* planes, WEIGHTS_PARAMETER,
                         global const element* bias, const uint first_group, uint tile, const int4 sizes) {
  const int left = peel(&tile, TILES_ACROSS) * WORK_WIDTH, top = peel(&tile, TILES_DOWN) * WORK_HEIGHT;
  const int filter = peel(&tile, GROUP_FILTERS / WORK_FILTERS) * WORK_FILTERS, group = tile;
  const int first_filter = (first_group + group) % GROUPS * GROUP_FILTERS;
  Accumulators accumulators;
  accumulate(&accumulators, planes + group * GROUP_INPUTS,
             weights + first_filter * GROUP_CHANNELS * KERNEL_HEIGHT * KERNEL_WIDTH, bias + first_filter, 0,
             filter, top, left, false, sizes);
  EACH (f, WORK_FILTERS)
    EACH (i, WORK_HEIGHT * WORK_WIDTH)
      accumulators.at[f][i] *= EPILOGUE_GAIN(bias, first_filter + filter + f);
  EACH (f, WORK_FILTERS)
    EACH (y, WORK_HEIGHT)
      EACH (vector, WORK_WIDTH / STORE_WIDTH) {
        const int x = vector * STORE_WIDTH;
        if (top + y >= OUT_HEIGHT || left + x >= OUT_WIDTH) continue;
        local float* to = sums + group * GROUP_OUTPUTS + OUTPUT_INDEX(0, filter + f, top + y, left + x);
        STORE_ALIGNED(local, to, accumulators.at[f] + y * WORK_WIDTH + x, STORE_WIDTH)
      }
}

INLINE void finish_outputs(local const float* sums, const int first, const int count, OUTPUT_PARAMETERS) {
  float held[OUTPUT_PASSES][OUTPUT_COPY];
  EACH_EPILOGUE_PASS (purpose)
    EACH (pass, OUTPUT_PASSES) {
      const int own = OWN_ELEMENT(pass, OUTPUT_COPY);
      if (own >= count) continue;
      float values[4];
      LOAD_ALIGNED(local, values, sums + own, OUTPUT_COPY)
      const int skipped = SKIPPED(first + own, FILTERS, OUTPUT_TENSOR_CHANNELS, OUT_HEIGHT * OUT_WIDTH);
      epilogue_pass(purpose, held[pass], values, first + own + skipped, OUTPUT_COPY, OUTPUT_ARGUMENTS);
    }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void depthwise_staged(
    global const element* restrict input, WEIGHTS_PARAMETER, OUTPUT_PARAMETERS,
    SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  local float planes[STAGED_GROUPS * GROUP_INPUTS] __attribute__((aligned(16)));
  local float sums[STAGED_GROUPS * GROUP_OUTPUTS] __attribute__((aligned(16)));
  const int first_group = get_group_id(0) * STAGED_GROUPS;
  const int groups =
      BATCH * GROUPS % STAGED_GROUPS ? min(STAGED_GROUPS, BATCH * GROUPS - first_group) : STAGED_GROUPS;

  copy_inputs(planes, input, first_group * GROUP_INPUTS, groups * GROUP_INPUTS);
  barrier(CLK_LOCAL_MEM_FENCE);
  ROLLED for (int tile = get_local_id(0); tile < groups * GROUP_TILES; tile += ITEMS)
      compute_tile(sums, planes, weights, bias, first_group, tile, sizes);
  barrier(CLK_LOCAL_MEM_FENCE);
  finish_outputs(sums, first_group * GROUP_OUTPUTS, groups * GROUP_OUTPUTS, OUTPUT_ARGUMENTS);
}
