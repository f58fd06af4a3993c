// Where the direct kernels read their input: in the caller's tensor, or in mobile_repack.cl's copy of it.
// Any prologue is applied by the kernel that reads the caller's tensor, so a copy holds its results.
//
//   copy  [batch][height] × [parts][channel quads][width]     as an image, whose sides are limited
//         [batch][parts][channel quads][height][width]        as a buffer
//
// REPACK        there is a copy
// IMAGE_INPUT   the copy is an image
// MAKES_COPY    this kernel writes it

#include "tensors.h"
#include "common/prologue.h"

#if REPACK && !MAKES_COPY  // The copy is no slice of a wider tensor.
#undef ENTER_INPUT
#define ENTER_INPUT (void)0
#endif

#define INPUT_PARAMETERS PROLOGUE_PARAMETER SOURCE(IMAGE_INPUT) input
#define INPUT_ARGUMENTS PROLOGUE_ARGUMENT input
#define COPY_ROW(n, plane, y) \
  (IMAGE_INPUT ? (n) * HEIGHT + (y) : ((n) * PARTS * CHANNEL_QUADS + (plane)) * HEIGHT + (y))
#define COPY_COLUMN(plane, x) (IMAGE_INPUT ? (plane) * WIDTH + (x) : (x))

// A quad of the caller's tensor, after any prologue. The lanes that pad the channels stay zero.
INLINE quad load_through_prologue(PROLOGUE_PARAMETER global const element* input, const int n, const int part,
                                  const int q, const int y, const int x, const int4 sizes) {
  const quad pixel = load_quad(input, n, part, q, y, x, sizes);
#if PROLOGUE
  const int first = part * PART_CHANNELS + 4 * q;
  const bool is_whole = PART_CHANNELS % 4 == 0 && REPEATS == 1;
  float lanes[4] = {pixel.x, pixel.y, pixel.z, pixel.w}, scales[4], shifts[4];
  if (is_whole) load_affine(scales, shifts, affine, n, first, 4, sizes);
  EACH (i, 4) {
    if (!IS_VALID(q, i, PART_CHANNELS)) continue;
    if (!is_whole) load_affine(scales + i, shifts + i, affine, n, (first + i) / REPEATS, 1, sizes);
    lanes[i] = prologue_of(lanes[i], scales[i], shifts[i]);
  }
  return to_quad((float4)(lanes[0], lanes[1], lanes[2], lanes[3]));
#else
  return pixel;
#endif
}

// Gives `padding` unless the pixel is `inside`. No load sits behind a branch, so unrolled taps can share
// theirs.
INLINE quad load_pixel(INPUT_PARAMETERS, const bool inside, const quad padding, const int n, const int part,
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
  const quad pixel = load_through_prologue(INPUT_ARGUMENTS, n, part, q, y, x, sizes);
#endif
  return inside ? pixel : padding;
#endif
}
