// With PATCH, a strided kernel is rounded up to whole strides by taps whose weights are zero. This mends the
// outputs that a NaN or an infinity under those taps has spoiled: see common/redo.h.
//
// ZERO_TAPS   the layer has such taps, and floats

#ifdef ZERO_TAPS
#define IS_OWN_PRODUCT(split, t, r, s, channel)                                                        \
  (SPLIT_K == 1 ||                                                                                     \
   ((((t) * OFFSETS_Y + (r) % OFFSETS_Y) * OFFSETS_X + (s) % OFFSETS_X) * GEMM_CHANNELS + (channel)) / \
           (K_STEPS * TILE_K) ==                                                                       \
       (split))
#include "common/redo.h"

// Whether any of the thread's sums is not finite. All filters have the zero taps, so it looks at one filter.
INLINE bool is_spoiled(const Accumulators* totals, const int4 sizes) {
  float sums[2] = {0};
  EACH (i, THREAD_SUMS)
    if (i / LANE_COLUMNS % THREAD_ROWS == 0 && 2 * i < MMA_N) sums[i % 2] += totals->at[0][i];
  return !isfinite(sums[0] + sums[1]);
}

// A consumer's last step, in which each thread that `is_spoiled` in any work tile goes over all of its own.
INLINE void mend_outputs(const bool spoiled, const Tensors* tensors, const int warpgroup, const int4 sizes) {
  PTX ? warpgroup_barrier(warpgroup) : barrier(CLK_GLOBAL_MEM_FENCE);
  if (!spoiled) return;
  global const element *input = (global const element*)tensors->source, *weights = tensors->plain_weights;
  global const float* affine = tensors->affine;
  EACH_WORK_TILE (number) {
    const WorkTile work = work_tile(number, sizes);
    const OutputTile tile = output_tile(work, warpgroup);
#ifdef POOL_KERNEL  // Any of the tile's windows may hold the thread's spoiled sums.
    ROLLED for (uint own = 0; own < REPEATS_M * THREAD_ROWS * POOLED_ROWS * POOLED_COLUMNS; ++own) {
      uint rest = own;
      const int i = peel(&rest, THREAD_ROWS) * LANE_COLUMNS, repeat = peel(&rest, REPEATS_M);
      const Coordinate at = pooled_pixel(tile.tile, rest, sizes);
#else
    ROLLED for (uint own = 0; own < REPEATS_M * THREAD_SUMS; ++own) {
      const int i = own % THREAD_SUMS, repeat = own / THREAD_SUMS;
      const Coordinate at = coordinate_of(tile.tile, column_of(i), sizes);
#endif
      const int row = tile.first_filter + repeat * 64 + filter_of(row_of(i));
      if (!at.valid || at.n >= BATCH || column_of(i) >= MMA_N || row >= GEMM_M) continue;
      const int filter = tile.gemm * GEMM_M + row;
#if SPLIT_K > 1
      global float* partial =
          tensors->target + work.split * SPLIT_STRIDE + OUTPUT_INDEX(at.n, filter, at.y, at.x);
      if (isnan(*partial))
        *partial = defined_sum(input, weights, PROLOGUE_ARGUMENT at.n, filter, at.y, at.x, work.split, sizes);
#else
      global const element *bias = tensors->bias, *residual = (global const element*)tensors->residual;
      global element* output = (global element*)tensors->target;
      const EpilogueConstants epilogue_constants = tensors->constants;
      redo_output(input, weights, PROLOGUE_ARGUMENT at.n, filter, at.y, at.x, OUTPUT_ARGUMENTS, sizes);
#endif
    }
  }
}
#else
#define is_spoiled(totals, sizes) false
#define mend_outputs(spoiled, tensors, warpgroup, sizes) (void)(spoiled)
#endif
