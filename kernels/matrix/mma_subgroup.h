// The `mma` of mma.h, from instructions that each subgroup runs: see subgroup_layout.h. A vendor's header has
//
//   FragmentA, load_fragment_a   a lane's share of FRAGMENT_M filters, whose K slices are TILE_FILTERS apart
//   FragmentB, load_fragment_b   its share of FRAGMENT_N rows of B, which start at b_row
//   multiply_fragments           adds their product to the lane's LANE_VALUES accumulators

#if INSTRUCTION == WMMA_RDNA3 || INSTRUCTION == WMMA_RDNA4
#include "fragments_wmma.h"
#elif INSTRUCTION == DPAS
#include "fragments_dpas.h"
#else
#include "fragments_mma_sync.h"
#endif

#define PARTS_AT_ONCE (MULTISTAGE ? OPERAND_PARTS : 1)

// With split precision it takes low · high, high · low and high · high. The small terms come first, while the
// sums are small too.
INLINE void multiply_parts(Sum* totals, const FragmentA* a, const FragmentB* b, const bool add,
                           const float* factors) {
  Sum sums[LANE_VALUES];
  EACH (i, LANE_VALUES) sums[i] = add ? totals[i] : 0;
  if (PARTS_AT_ONCE == 2) {
    multiply_fragments(sums, a[PARTS_AT_ONCE - 1], b[0]);
    multiply_fragments(sums, a[0], b[PARTS_AT_ONCE - 1]);
  }
  multiply_fragments(sums, a[0], b[0]);
  EACH (i, LANE_VALUES)
    totals[i] = MULTISTAGE && PROMOTE ? (Sum)fma((float)sums[i], factors[i % LANE_COLUMNS], (float)totals[i])
                                      : sums[i];
}

INLINE void mma(MMA_PARAMETERS) {
  FragmentA a[REPEATS_M][FRAGMENTS_M][PARTS_AT_ONCE];
  EACH (repeat, REPEATS_M)
    EACH (i, FRAGMENTS_M)
      EACH (part, PARTS_AT_ONCE) {
        const int row = FIRST_ROW + repeat * 64 + i * FRAGMENT_M;
        a[repeat][i][part] = load_fragment_a(weights + first_vector + part * A_PART_VECTORS + row);
      }
#if INSTRUCTION == EMULATED
#pragma unroll 1
#else
#pragma unroll
#endif
  for (int j = 0; j < FRAGMENTS_N; ++j) {
    if (j * STRIDE_N >= n) continue;
    FragmentB b[PARTS_AT_ONCE];
    EACH (part, PARTS_AT_ONCE) {
      // The swizzle repeats after eight rows, so all of a lane's addresses are constants apart.
      const int offset = part * K_SLICES * B_ROWS + j * STRIDE_N * ROW_VECTORS;
      b[part] = load_fragment_b(pixels + offset, first_b_row + FIRST_COLUMN, k_slice);
    }
    EACH (repeat, REPEATS_M)
      EACH (i, FRAGMENTS_M) {
        Sum* own = accumulators->at[repeat] + j * STRIP_VALUES + i * LANE_VALUES;
        multiply_parts(own, a[repeat][i], b, add, factors + j * LANE_COLUMNS);
      }
  }
}

INLINE void begin_mma(Accumulators* accumulators) {}
INLINE void end_mma(Accumulators* accumulators) {}
INLINE void fence_stores(void) {}
