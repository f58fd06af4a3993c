// Keeps a missing value (a NaN, an infinity or a fill value) from the outputs whose window does not cover it.
//
// The transforms mix all inputs of a tile, so one such value would spoil all of the tile's outputs. An input
// transform therefore marks a patch that holds one, by making its first input a NaN. The GEMMs carry that NaN
// to the tile's first product, for every filter. An output transform that finds it there drops the products,
// and computes the tile from the definition. So the mark takes no buffer and no launch.
//
// The including kernel may define:
//
// STRIP_WIDTH   the columns of the tiles that are marked together, if there are several
// SUM_TYPE      a vector type, to compute that many filters at once
// STORED_AT     the index of a pixel of the padded input, if it is not INPUT_INDEX

#include "tensor.h"
#include "winograd.h"
#include "common/fill_value.h"

#ifndef STRIP_WIDTH
#define STRIP_WIDTH TILE_WIDTH
#endif
#ifndef SUM_TYPE
#define SUM_TYPE float
#endif
#ifndef STORED_AT
#define STORED_AT INPUT_INDEX
#endif

#define SUM_LANES ((int)sizeof(SUM_TYPE) / 4)
#define INPUT_AND_WEIGHTS global const element* restrict input, global const element* restrict weights

INLINE bool is_present(const float value) { return fabs(value) < LEAST_FILL_VALUE; }

// It looks at all of a tile's products, since a compiler would delay the others' loads until after the
// branch.
INLINE bool is_marked(const float* products) {
  bool marked = false;
  EACH (position, POSITIONS) marked |= isnan(products[position]);
  return marked;
}

// Computes sums [TILE_HEIGHT][STRIP_WIDTH] directly, one row of one phase's taps at a time. It stops once
// they are all NaN, so a region of NaNs costs little.
INLINE void convolve_directly(SUM_TYPE* sums, INPUT_AND_WEIGHTS, const int n, const int filter, const int top,
                              const int left, const int4 sizes) {
  EACH (y, TILE_HEIGHT)
    EACH (x, STRIP_WIDTH) sums[y * STRIP_WIDTH + x] = top + y < OUT_HEIGHT && left + x < OUT_WIDTH ? 0 : NAN;

  bool all_nan = false;
  ROLLED for (uint step = 0; step < CHANNELS * PHASES_PER_CHANNEL * TAPS_Y && !all_nan; ++step) {
    const Phase phase = phase_of(step / TAPS_Y);
    const int tap_row = step % TAPS_Y, r = tap_row * STRIDE_Y + phase.y;
    if (r >= KERNEL_HEIGHT) continue;
    SUM_TYPE taps[TAPS_X], any_number = NAN;
    EACH (tap, TAPS_X)
      EACH (i, SUM_LANES) ((float*)&taps[tap])[i] = weight_at(weights, filter + i, phase, tap_row, tap);
    EACH (y, TILE_HEIGHT) {
      SUM_TYPE* row = sums + y * STRIP_WIDTH;
      float pixels[STRIP_WIDTH + TAPS_X - 1];
      EACH (x, STRIP_WIDTH + TAPS_X - 1) {
        const int in_y = (top + y) * STRIDE_Y + r - PAD_TOP,
                  in_x = (left + x) * STRIDE_X + phase.x - PAD_LEFT;
        pixels[x] = INSIDE(in_y, in_x) ? READ(input, STORED_AT(n, phase.channel, in_y, in_x)) : 0;
      }
      EACH (tap, TAPS_X)
        if (tap * STRIDE_X + phase.x < KERNEL_WIDTH)
          EACH (x, STRIP_WIDTH) row[x] = fma((SUM_TYPE)pixels[x + tap], taps[tap], row[x]);
      EACH (x, STRIP_WIDTH) any_number = fmax(any_number, row[x]);
    }
    all_nan = true;
    EACH (i, SUM_LANES) all_nan &= isnan(((const float*)&any_number)[i]);
  }
}
