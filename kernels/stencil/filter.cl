// Image filter: see stencil.h. A work-group covers a rectangle of one plane, so the overlap between
// neighbouring patches comes from the cache, and all of its work-items read the same weights.
//
// ITEMS_Y, ITEMS_X   work-items in a work-group, down and across

#include "stencil.h"

kernel __attribute__((reqd_work_group_size(ITEMS_X, ITEMS_Y, 1))) void filter(
    INPUT_PARAMETER, WEIGHTS_PARAMETER, OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  uint group = get_group_id(0);
  const int filter = peel(&group, FILTERS / WORK_FILTERS) * WORK_FILTERS;
  const int group_left = peel(&group, CEIL_DIV(OUT_WIDTH, ITEMS_X * WORK_WIDTH)) * ITEMS_X * WORK_WIDTH;
  const int top =
      (peel(&group, CEIL_DIV(OUT_HEIGHT, ITEMS_Y * WORK_HEIGHT)) * ITEMS_Y + get_local_id(1)) * WORK_HEIGHT;
  const int left = group_left + get_local_id(0) * WORK_WIDTH, n = group;
  if (top >= OUT_HEIGHT || left >= OUT_WIDTH) return;

  // A whole row of work-items takes the same branch.
  const int y = top * STRIDE_Y - PAD_TOP, x = group_left * STRIDE_X - ALIGNED_PAD;
  const int reach = (ITEMS_X - 1) * WORK_WIDTH * STRIDE_X + ROW_VECTORS * LOAD_WIDTH;
#ifdef INPUT_PADDING_MODE
  if (IN_IMAGE(y, x) && IN_IMAGE(y + PATCH_HEIGHT - 1, x + reach - 1)) {
#else
  if (INSIDE(y, x) && INSIDE(y + PATCH_HEIGHT - 1, x + reach - 1)) {
#endif
    stencil(input, weights, n, filter, top, left, true, OUTPUT_ARGUMENTS, sizes);
  } else {
    stencil(input, weights, n, filter, top, left, false, OUTPUT_ARGUMENTS, sizes);
  }
}
