// The GEMM's operand A: the packed weights. Those of one step along K are contiguous, and already laid out as
// in local memory:
//
//   [GEMMS][FILTER_TILES][SPLIT_K][K_STEPS] { [OPERAND_PARTS][STEP_TAPS][K_SLICES][TILE_FILTERS] vectors }
//
// TILE_FILTERS      filters of a work-group: WARPGROUPS_M × REPEATS_M instructions of 64 each
// K_SLICES          vectors along K in a step. An instruction takes two, and a step has UNROLL instructions.
// STEP_TAPS         taps that share a step's pixels
// A_STAGE_VECTORS   the size of all that is between the braces
// CHANNELS_LAST     a pixel's outputs are adjacent

#include "fragments.h"

#define FILTER_TILES CEIL_DIV(GEMM_M, TILE_FILTERS)
#define TILE_K (K_SLICES * VECTOR_K)
#define A_PART_VECTORS (A_STAGE_VECTORS / OPERAND_PARTS)

// With SCALED operands, a kernel also takes the exponents of the weights, as [GEMMS][GEMM_M].
#if SCALED
#define EXPONENTS_PARAMETER global const uint* restrict weight_exponents,
#define WEIGHT_EXPONENTS weight_exponents
#else
#define EXPONENTS_PARAMETER
#define WEIGHT_EXPONENTS ((global const uint*)0)
#endif

// The filter in a row of A. Where filters are adjacent in the output, a lane's rows get adjacent filters.
INLINE int filter_of(const uint row) {
  if (!CHANNELS_LAST || !INTERLEAVED) return row;
  return row / FRAGMENT_M * FRAGMENT_M + row % LANES_M * LANE_ROWS + row / LANES_M % LANE_ROWS;
}
