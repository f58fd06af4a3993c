// Copies the input into whole quads: see input.h.

#define MAKES_COPY 1

#include "input.h"

kernel void mobile_repack(PROLOGUE_PARAMETER global const element* restrict input, TARGET(IMAGE_INPUT) copy,
                          SLICES_PARAMETER const int4 sizes) {
  ENTER_INPUT;
  uint index = get_global_id(0);
  const int x = peel(&index, WIDTH), y = peel(&index, HEIGHT);
  const int plane = peel(&index, PARTS * CHANNEL_QUADS), n = index;
  if (n >= BATCH) return;
  const WHOLE_QUAD pixel = widened(
      load_through_prologue(INPUT_ARGUMENTS, n, plane / CHANNEL_QUADS, plane % CHANNEL_QUADS, y, x, sizes));
  PUT(IMAGE_INPUT, copy, WIDTH, COPY_ROW(n, plane, y), COPY_COLUMN(plane, x), pixel);
}
