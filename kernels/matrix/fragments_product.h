// NVIDIA's mma.sync: adds A, of 16 rows, times B, of 8 columns, to a lane's four sums. Lane 4 g + t has
//
//   a      .x and .z for row g, and .y and .w for row g + 8
//   b      .x and .y for column g
//   sums   rows g and g + 8, each for columns 2 t and 2 t + 1
//
// `a.x`, `a.y` and `b.x` are word t of the first K slice, and the others that of the second.

#include "mma_sync_kind.h"

INLINE void multiply_fragments(float* sums, const uint4 a, const uint2 b) {
  asm("mma.sync.aligned." MMA_KIND " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}
