// Multiplies one block on a unit, out of the far end of MEMORY_CELLS of local memory. Like a tap, it starts
// at a slot that is no multiple of eight.
//
//   operands  { [2 chunks][64 rows], [2 chunks][MOST_PIXELS] } cells        output  [64][MOST_PIXELS]

#include "unit.h"

#define FIRST_SLOT 3

kernel __attribute__((reqd_work_group_size(TEAM, 1, 1))) void matrix_probe(global const Cell* operands,
                                                                           global float* output) {
  OPEN_KERNEL;
  local Cell memory[MEMORY_CELLS] ALIGNED;
  local Cell* weights = memory + (MEMORY_CELLS - TEAM);
  local Cell* pixels = weights - CHUNKS * PLANE;
  weights[MEMBER] = operands[MEMBER];
  if (MEMBER < 2 * MOST_PIXELS) {
    pixels[pixel_cell(FIRST_SLOT + MEMBER % MOST_PIXELS, MEMBER / MOST_PIXELS)] = operands[TEAM + MEMBER];
  }
  after_stores();
  barrier(CLK_LOCAL_MEM_FENCE);

  Sums sums;
  EACH (i, BLOCK_SUMS) sums.at[0][i] = 1;
  before_products(&sums);
  multiply(&sums, weights, 0, pixels, FIRST_SLOT, 0, MOST_PIXELS, true);
  after_products(&sums);
  EACH (i, BLOCK_SUMS) output[row_of(i) * MOST_PIXELS + column_of(i)] = sums.at[0][i];
}
