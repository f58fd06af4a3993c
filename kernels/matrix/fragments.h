// The record of the matrix instruction: see algorithms/matrix/instructions.py for each one's numbers. It
// multiplies FRAGMENT_M rows by FRAGMENT_N columns, over two K slices. Its SUBGROUP lanes hold the results as
// a grid of LANES_M × LANES_N. Each lane has LANE_ROWS rows of LANE_COLUMNS adjacent columns, in reading
// order.
//
// INSTRUCTION   one of the names below
// INTERLEAVED   a lane's rows are LANES_M apart, and not adjacent
// PTX_TARGET    if defined, the architecture-specific target that wgmma needs, and so do static local arrays
// past
//               48 KB. No build option selects it, so each kernel begins with OPEN_KERNEL.

#include "operands.h"

#define EMULATED 0
#define MMA_SYNC 1
#define WGMMA 2
#define WMMA_RDNA3 3
#define WMMA_RDNA4 4
#define DPAS 5

#ifdef PTX_TARGET
#define OPEN_KERNEL asm volatile(".target " PTX_TARGET)
#else
#define OPEN_KERNEL
#endif

#if INSTRUCTION == DPAS
#define SUBGROUP_ATTRIBUTE __attribute__((intel_reqd_sub_group_size(SUBGROUP)))
#else
#define SUBGROUP_ATTRIBUTE
#endif

#define LANE ((uint)get_local_id(0) % SUBGROUP)
#define LANES_N (FRAGMENT_N / LANE_COLUMNS)
#define LANES_M (SUBGROUP / LANES_N)
#define LANE_ROWS (FRAGMENT_M / LANES_M)
#define LANE_VALUES (LANE_ROWS * LANE_COLUMNS)

// (lane, value) to (row, column).
INLINE int fragment_row(const uint lane, const int value) {
  const int own = value / LANE_COLUMNS;
  return INTERLEAVED ? lane / LANES_N + own * LANES_M : lane / LANES_N * LANE_ROWS + own;
}
INLINE int fragment_column(const uint lane, const int value) {
  return lane % LANES_N * LANE_COLUMNS + value % LANE_COLUMNS;
}
