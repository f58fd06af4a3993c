// How producers find the exponents of SCALED inputs (see scales.h), and pass them to the consumers.
//
// Each stage has SCALE_VECTORS of local memory for them:
//
//   SCALE_PER_TILE   [WARPGROUPS_N][4 warps] words. The top half of each is the warp's exponent, and the
//                    bottom half is what that would be without fill values.
//   SCALE_PER_ROW    [WARPGROUPS_N][4 threads][THREAD_SCALES] vectors. Each byte is the top of one column's
//                    `unscale_for`, among those of the threads that hold that column's accumulators.
//
// The instructions keep local memory busy, so each trip there is slow, and so is a shuffle. Hence a producer
// shuffles all of its rows together, and a consumer loads all of its factors before it multiplies.

#include "common/fill_value.h"

#define OWN_ROWS (ROW_LOADS * ROWS_PER_LOAD)
#define THREAD_SCALES (SCALE_PER_ROW ? SCALE_VECTORS / WARPGROUPS_N / 4 : 1)

// The largest magnitude among a thread's values of one row that are under `limit`. A NaN means no limit.
INLINE float largest_in_row(const Prefetched* prefetched, const int i, const int next, const float limit) {
  const float least = as_float(LEAST_EXPONENT);
  float largest[2] = {least, least};  // two chains, for half the latency
  EACH (j, SLICE_LOADS)
    EACH (lane, VECTOR_K) {
      const float size = fabs((float)PREFETCHED(i, j, lane, next));
      largest[lane % 2] = fmax(largest[lane % 2], size >= limit ? 0 : size);
    }
  return fmax(largest[0], largest[1]);
}

INLINE void find_row_exponents(Prefetched* prefetched, local Vector* scales, local Vector* staging,
                               const int4 sizes) {
  uint pairs[CEIL_DIV(OWN_ROWS, 2)] = {0};
  EACH (row, OWN_ROWS) {
    const float largest = largest_in_row(prefetched, row / ROWS_PER_LOAD, row % ROWS_PER_LOAD, NAN);
    pairs[row / 2] |= (as_uint(largest) & EXPONENT_MASK) >> row % 2 * 16;
  }
  max_across_lanes(pairs, CEIL_DIV(OWN_ROWS, 2), THREADS_K, THREAD_K_STRIDE, staging);
  EACH (row, OWN_ROWS) {
    const int i = row / ROWS_PER_LOAD, next = row % ROWS_PER_LOAD;
    const uint exponent = prefetched->exponents[row] = pairs[row / 2] << row % 2 * 16 & EXPONENT_MASK;
    const uint tile = tile_of_row(OWN_ROW(i), sizes), column = OWN_ROW(i) - tile * TILE_B_ROWS + next;
    local uchar* bytes = (local uchar*)(scales + (tile * 4 + column / 2 % 4) * THREAD_SCALES);
    if (HAS_ROW(i) && THREAD_K == 0) bytes[column / 8 * 2 + column % 2] = unscale_for(exponent) >> 24;
  }
}

INLINE uint largest_of_four(const Vector four) { return max(max(four.x, four.y), max(four.z, four.w)); }

// Fill values are left out if the tile's other values would lose bits. They then overflow to infinity.
INLINE uint tile_exponent(const Vector warps) {
  const uint finite = largest_of_four(warps) & EXPONENT_MASK, present = largest_of_four(warps << 16);
  return present > LEAST_EXPONENT && present + EXPONENT(16) < finite ? present : finite;
}

INLINE void find_tile_exponents(Prefetched* prefetched, local Vector* scales, local Vector* staging,
                                const int warpgroup, const int4 sizes) {
  uint finite[WARPGROUPS_N] = {0}, present[WARPGROUPS_N] = {0};
  EACH (i, ROW_LOADS) {
    float largest = largest_in_row(prefetched, i, 0, NAN), largest_present = largest;
    if (largest >= LEAST_FILL_VALUE) {
      largest = largest_in_row(prefetched, i, 0, INFINITY);
      // A fill value is one constant, far from all others. With a close second, the data themselves are huge.
      const bool is_data = largest_in_row(prefetched, i, 0, largest) > largest / 4;
      largest_present = is_data ? largest : largest_in_row(prefetched, i, 0, LEAST_FILL_VALUE);
    }
    EACH (tile, WARPGROUPS_N) {
      if (OWN_ROW(i) - tile * TILE_B_ROWS >= TILE_B_ROWS) continue;
      finite[tile] = max(finite[tile], as_uint(largest) & EXPONENT_MASK);
      present[tile] = max(present[tile], as_uint(largest_present) & EXPONENT_MASK);
    }
  }
  max_across_lanes(finite, WARPGROUPS_N, 32, 1, staging);
  max_across_lanes(present, WARPGROUPS_N, 32, 1, staging);
  EACH (tile, WARPGROUPS_N)
    if (THREAD % 32 == 0) ((local uint*)(scales + tile))[THREAD / 32] = finite[tile] | present[tile] >> 16;
  warpgroup_barrier(warpgroup);
  EACH (tile, WARPGROUPS_N) prefetched->exponents[tile] = tile_exponent(scales[tile]);
}

// A whole warpgroup calls this, once the stage is free.
INLINE void find_exponents(Prefetched* prefetched, local Vector* scales, local Vector* staging,
                           const int warpgroup, const int4 sizes) {
  if (SCALE_PER_ROW) find_row_exponents(prefetched, scales, staging, sizes);
  if (SCALE_PER_TILE) find_tile_exponents(prefetched, scales, staging, warpgroup, sizes);
}

// Returns a word with one byte of another at its top, and zeros below.
INLINE uint byte_on_top(uint word, const int byte) {
#if PTX
  asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(byte << 12 | 0x444));
  return word;
#else
  return word >> 8 * byte << 24;
#endif
}

// A consumer's share of one stage's scales.
typedef struct {
  Vector at[THREAD_SCALES];
} Scales;

INLINE void load_scales(Scales* own, local const Vector* scales, const int tile) {
  EACH (i, SCALED ? THREAD_SCALES : 0)
    own->at[i] = scales[SCALE_PER_TILE ? tile : (tile * 4 + THREAD % 4) * THREAD_SCALES + i];
}

// Returns the factor that takes the inputs' scale out of a thread's i-th accumulator.
INLINE float accumulator_factor(const Scales* own, const int i) {
  if (!SCALED) return 1;
  if (SCALE_PER_TILE) return as_float(unscale_for(tile_exponent(own->at[0])));
  // A thread has two bytes for every eight columns.
  const int byte = i / STRIP_VALUES * STRIDE_N / 4 + i % 2;
  return as_float(byte_on_top(((const uint*)own->at)[byte / 4] >> 2 * FIRST_COLUMN, byte % 4));
}
