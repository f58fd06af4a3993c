// The MMA instruction, as a warpgroup of 128 threads sees it. One call of `mma` takes two K slices from local
// memory, for 64 filters in each of REPEATS_M repeats and for n pixels:
//
//   accumulators[repeat][row][i] += Σ weights[first_vector + k][repeat][row] · pixels[first_b_row + i][k]
//
// Without `add` it overwrites the accumulators. It may be asynchronous, so each instruction's header also has
//
//   begin_mma, end_mma   which enclose a batch of calls; accumulators and operands are in use until the end
//   fence_stores         which follows a thread's stores of operands
//
// In the MULTISTAGE main loop one call multiplies all parts of split operands. With PROMOTE it then
// multiplies their sum by its column's factor, of `factors` [FRAGMENTS_N][LANE_COLUMNS], and adds that to the
// accumulator.
//
// MAX_MMA_N   pixels that a warpgroup has accumulators for, a multiple of 8
// B_ROWS      rows of operand B in local memory, one for each pixel; a multiple of 8

#include "weights.h"

#define UNROLLED _Pragma("unroll")

#define WARPGROUP 128
#define THREAD ((uint)get_local_id(0) % WARPGROUP)
#define THREAD_SUMS (MAX_MMA_N / 2)

typedef struct {
  Sum at[REPEATS_M][THREAD_SUMS];
} Accumulators;

#define EACH_ACCUMULATOR(repeat, i) \
  EACH (repeat, REPEATS_M)          \
    EACH (i, THREAD_SUMS)

#include "subgroup_layout.h"

// Operand B lies as [K_SLICES / ROW_VECTORS][B_ROWS][ROW_VECTORS] vectors. It is swizzled: a vector's index
// is XORed with the number of its 128-byte line, which puts any eight consecutive rows of one K slice in
// different banks. The pattern repeats after eight rows, or at most 1024 bytes.
#define ROW_VECTORS LESSER(K_SLICES, 8)
#define ALIGNED __attribute__((aligned(1024)))

INLINE int unswizzled(const int b_row, const uint k_slice) {
  return (k_slice / ROW_VECTORS * B_ROWS + b_row) * ROW_VECTORS + k_slice % ROW_VECTORS;
}

INLINE int swizzled(const int b_row, const int k_slice) {
  const uint vector = unswizzled(b_row, k_slice);
  return vector ^ (vector / 8 % ROW_VECTORS);
}

#define MMA_PARAMETERS                                                                                   \
  Accumulators *accumulators, local const Vector *weights, const int first_vector,                       \
      local const Vector *pixels, const int first_b_row, const int k_slice, const int n, const bool add, \
      const float *factors

#if INSTRUCTION == WGMMA
#include "wgmma.h"
#else
#include "mma_subgroup.h"
#endif
