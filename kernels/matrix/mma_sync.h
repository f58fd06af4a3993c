// The instruction of mma.h on mma.sync (Ampere and later). Each warp loads its fragments with ldmatrix, to
// which every thread gives the address of one vector.

#define OPEN_KERNEL

#include "mma_sync_kind.h"

INLINE void mma(MMA_PARAMETERS) {
  weights += first_vector + THREAD / 32 * 16 + THREAD % 16 + THREAD / 16 % 2 * TILE_FILTERS;
  pixels += swizzled(first_b_row + THREAD % 8, k_slice + THREAD / 8 % 2);
  uint a[REPEATS_M][4];
  EACH (repeat, REPEATS_M) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[repeat][0]), "=r"(a[repeat][1]), "=r"(a[repeat][2]), "=r"(a[repeat][3])
                 : "r"((uint)(size_t)weights + repeat * 64 * 16));
  }
  EACH (j, MAX_MMA_N / 8) {
    if (8 * j >= n) continue;
    uint b[2];
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b[0]), "=r"(b[1])
                 : "r"((uint)(size_t)pixels + j * 8 * ROW_VECTORS * 16));
    EACH (repeat, REPEATS_M) {
      float* d = accumulators->at[repeat] + 4 * j;
      if (!add) d[0] = d[1] = d[2] = d[3] = 0;
      asm("mma.sync.aligned." MMA_KIND " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(a[repeat][0]), "r"(a[repeat][1]), "r"(a[repeat][2]), "r"(a[repeat][3]), "r"(b[0]), "r"(b[1]));
    }
  }
}

INLINE void begin_mma(Accumulators* accumulators) {}
INLINE void end_mma(Accumulators* accumulators) {}
INLINE void fence_stores(void) {}
