// Depthwise and grouped convolution: see stencil.h. Work-items are numbered in the output's memory order,
// across planes and images, so that even a small image fills a work-group.
//
// ITEMS   work-items in a work-group

#define IMAGE_LOADS 0
#define CONSTANT_WEIGHTS 0

#include "stencil.h"

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void depthwise(INPUT_PARAMETER, WEIGHTS_PARAMETER,
                                                                         OUTPUT_PARAMETERS,
                                                                         SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  uint index = get_global_id(0);
  int filter = NHWC ? peel(&index, FILTERS / WORK_FILTERS) : 0;
  const int left = peel(&index, CEIL_DIV(OUT_WIDTH, WORK_WIDTH)) * WORK_WIDTH;
  const int top = peel(&index, CEIL_DIV(OUT_HEIGHT, WORK_HEIGHT)) * WORK_HEIGHT;
  if (!NHWC) filter = peel(&index, FILTERS / WORK_FILTERS);
  if (index < BATCH)
    stencil(input, weights, index, filter * WORK_FILTERS, top, left, false, OUTPUT_ARGUMENTS, sizes);
}
