// Where a thread's accumulators lie. Each subgroup has the results of an instruction of fragments.h. They
// form a grid of SUBGROUPS_M × SUBGROUPS_N, so that each uses its operands many times. They divide a repeat's
// 64 rows, and take turns along the columns. With 2 × 2 subgroups and 16 × 8 fragments:
//
//     column    0    8    16   24
//     row 0   | 0  | 2  | 0  | 2  |
//     row 16  | 0  | 2  | 0  | 2  |      A thread's accumulators lie as
//     row 32  | 1  | 3  | 1  | 3  |      [REPEATS_M][FRAGMENTS_N][FRAGMENTS_M][LANE_VALUES].
//     row 48  | 1  | 3  | 1  | 3  |
//
// wgmma has 4 × 1 subgroups, and so has every main loop with producers.

#define SUBGROUPS_M (WARPGROUP / SUBGROUP / SUBGROUPS_N)
#define STRIDE_N (SUBGROUPS_N * FRAGMENT_N)
#define FRAGMENTS_M (64 / SUBGROUPS_M / FRAGMENT_M)
#define FRAGMENTS_N (MAX_MMA_N / STRIDE_N)
#define STRIP_VALUES (FRAGMENTS_M * LANE_VALUES)  // a thread's accumulators in STRIDE_N columns of a repeat

// Where this subgroup's first fragment lies.
#define FIRST_ROW (THREAD / SUBGROUP % SUBGROUPS_M * FRAGMENTS_M * FRAGMENT_M)
#define FIRST_COLUMN (SUBGROUPS_N > 1 ? THREAD / SUBGROUP / SUBGROUPS_M * FRAGMENT_N : 0)

// The constant part comes last, so that it ends up in an instruction's address.
INLINE int row_of(const int i) {
  return FIRST_ROW + fragment_row(LANE, 0) +
         (i % STRIP_VALUES / LANE_VALUES * FRAGMENT_M + fragment_row(0, i % LANE_VALUES));
}
INLINE int column_of(const int i) {
  return FIRST_COLUMN + fragment_column(LANE, 0) +
         (i / STRIP_VALUES * STRIDE_N + fragment_column(0, i % LANE_VALUES));
}
