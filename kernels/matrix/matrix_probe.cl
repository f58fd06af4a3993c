// Runs one MMA instruction, on operands at the far end of MEMORY_VECTORS of local memory. Like a tap, it
// starts at a row of B that is no multiple of eight.
//
//   operands  { [2 K slices][64 filters], [2 K slices][MAX_MMA_N] } vectors        output  [64][MAX_MMA_N]

#include "mma.h"

#define FIRST_B_ROW 3

kernel SUBGROUP_ATTRIBUTE __attribute__((reqd_work_group_size(WARPGROUP, 1, 1))) void matrix_probe(
    global const Vector* operands, global float* output) {
  OPEN_KERNEL;
  local Vector shared[MEMORY_VECTORS] ALIGNED;
  local Vector* weights = shared + (MEMORY_VECTORS - WARPGROUP);
  local Vector* pixels = weights - K_SLICES * B_ROWS;
  weights[THREAD] = operands[THREAD];
  if (THREAD < 2 * MAX_MMA_N) {
    pixels[swizzled(FIRST_B_ROW + THREAD % MAX_MMA_N, THREAD / MAX_MMA_N)] = operands[WARPGROUP + THREAD];
  }
  fence_stores();
  barrier(CLK_LOCAL_MEM_FENCE);

  Accumulators accumulators;
  EACH (i, THREAD_SUMS) accumulators.at[0][i] = 1;
  begin_mma(&accumulators);
  mma(&accumulators, weights, 0, pixels, FIRST_B_ROW, 0, MAX_MMA_N, true, 0);
  end_mma(&accumulators);
  EACH (i, THREAD_SUMS) output[row_of(i) * MAX_MMA_N + column_of(i)] = accumulators.at[0][i];
}
