// Where the direct kernels read their input: in the caller's tensor, or in mobile_repack.cl's copy of it.
//
//   copy  [batch][height] × [parts][channel quads][width]     as an image, whose sides are limited
//         [batch][parts][channel quads][height][width]        as a buffer
//
// REPACK        there is a copy
// IMAGE_INPUT   the copy is an image

#include "tensors.h"

#define INPUT_PARAMETER SOURCE(IMAGE_INPUT) input
#define COPY_ROW(n, plane, y) \
  (IMAGE_INPUT ? (n) * HEIGHT + (y) : ((n) * PARTS * CHANNEL_QUADS + (plane)) * HEIGHT + (y))
#define COPY_COLUMN(plane, x) (IMAGE_INPUT ? (plane) * WIDTH + (x) : (x))

// Gives `padding` unless the pixel is `inside`. No load sits behind a branch, so unrolled taps can share
// theirs.
INLINE quad load_pixel(INPUT_PARAMETER, const bool inside, const quad padding, const int n, const int part,
                       const int q, int y, int x, const int4 sizes) {
  const int plane = part * CHANNEL_QUADS + q;
  y = STORED_Y(y), x = STORED_X(x);
#if IMAGE_INPUT
  return GET(1, input, 0, inside ? COPY_ROW(n, plane, y) : -1, COPY_COLUMN(plane, x));
#else
  y = clamp(y, 0, HEIGHT - 1), x = clamp(x, 0, WIDTH - 1);
#if REPACK
  const quad pixel = GET(0, input, WIDTH, COPY_ROW(n, plane, y), x);
#else
  const quad pixel = load_quad(input, n, part, q, y, x, sizes);
#endif
  return inside ? pixel : padding;
#endif
}
