// Keeps a missing value (a NaN, an infinity or a fill value) from the outputs whose window does not cover it.
//
// The transforms mix all inputs of a tile, so one such value would spoil all of the tile's outputs. An input
// transform therefore marks a patch that holds one, by making its first input a NaN. The GEMMs carry that NaN
// to the tile's first product, for every filter. An output transform that finds it there drops the products,
// and computes the tile from the definition. So the mark takes no buffer and no launch.
//
// The including kernel may define:
//
// DIRECT_SUM    a vector type, to compute that many filters at once
// STORED_AT     the index of a pixel of the padded input, if it is not INPUT_INDEX

#include "strips.h"
#include "common/fill_value.h"

#ifndef DIRECT_SUM
#define DIRECT_SUM float
#endif
#ifndef STORED_AT
#define STORED_AT INPUT_INDEX
#endif

#define SUM_LANES ((int)sizeof(DIRECT_SUM) / 4)
#define INPUT_AND_WEIGHTS global const element* restrict input, global const element* restrict weights

// Tells whether none of the values is missing. A sum of squares is the quicker test, but it also fails data
// near the limit, and ordinary halves may lie there.
INLINE bool is_complete(const float* values, const int count) {
  bool each_is_less = true;
  float squares[4] = {0};  // four chains, for less latency
  EACH (i, count) {
    each_is_less &= fabs(values[i]) < LEAST_FILL_VALUE;
    squares[i % 4] = fma(values[i], values[i], squares[i % 4]);
  }
  const float sum = (squares[0] + squares[1]) + (squares[2] + squares[3]);
  return LEAST_FILL_VALUE < 1e5f ? each_is_less : sum < LEAST_FILL_VALUE * LEAST_FILL_VALUE;
}

// Tells whether a tile's products carry the mark. It looks at all of them, or a compiler could delay the
// loads of the others until after the branch.
INLINE bool is_marked(const float* products) {
  bool marked = false;
  EACH (position, POSITIONS) marked |= isnan(products[position]);
  return marked;
}

// Adds the products of one row of a phase's taps to the sums, and tells whether any of them is not NaN.
INLINE bool add_tap_row(DIRECT_SUM* sums, INPUT_AND_WEIGHTS, const Strip strip, const int filter,
                        const Phase phase, const int tap_row, const int4 sizes) {
  DIRECT_SUM taps[TAPS_X], largest = NAN;
  EACH (tap, TAPS_X)
    EACH (i, SUM_LANES) ((float*)&taps[tap])[i] = weight_at(weights, filter + i, phase, tap_row, tap);
  EACH (y, TILE_HEIGHT) {
    DIRECT_SUM* row = sums + y * STRIP_WIDTH;
    float pixels[STRIP_WIDTH + TAPS_X - 1];
    EACH (x, STRIP_WIDTH + TAPS_X - 1) {
      const int in_y = (strip.top + y + tap_row) * STRIDE_Y + phase.y - PAD_TOP;
      const int in_x = (strip.left + x) * STRIDE_X + phase.x - PAD_LEFT;
      pixels[x] = INSIDE(in_y, in_x) ? READ(input, STORED_AT(strip.n, phase.channel, in_y, in_x)) : 0;
    }
    EACH (tap, TAPS_X)
      if (tap * STRIDE_X + phase.x < KERNEL_WIDTH)
        EACH (x, STRIP_WIDTH) row[x] = fma((DIRECT_SUM)pixels[x + tap], taps[tap], row[x]);
    EACH (x, STRIP_WIDTH) largest = fmax(largest, row[x]);
  }
  bool any_number = false;
  EACH (i, SUM_LANES) any_number |= !isnan(((const float*)&largest)[i]);
  return any_number;
}

// Computes a strip's sums [TILE_HEIGHT][STRIP_WIDTH] from the definition. It stops once they are all NaN, so
// a region of NaNs costs little. Those past the output's edge start as NaN.
INLINE void convolve_directly(DIRECT_SUM* sums, INPUT_AND_WEIGHTS, const Strip strip, const int filter,
                              const int4 sizes) {
  EACH (y, TILE_HEIGHT)
    EACH (x, STRIP_WIDTH)
      sums[y * STRIP_WIDTH + x] = strip.top + y < OUT_HEIGHT && strip.left + x < OUT_WIDTH ? 0 : NAN;
  // With two nested loops, compilers hoist enough addresses to double the kernel's registers.
  bool any_number = true;
  ROLLED for (int k = 0, tap_row = 0; any_number && phase_of(k).channel < CHANNELS;) {
    const Phase phase = phase_of(k);
    any_number = add_tap_row(sums, input, weights, strip, filter, phase, tap_row, sizes);
    const bool last = (tap_row + 1) * STRIDE_Y + phase.y >= KERNEL_HEIGHT;
    k += last, tap_row = last ? 0 : tap_row + 1;
  }
}
