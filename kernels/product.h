// The inner product that implicit GEMM and both Winograd algorithms share:
// sums[filter][pixel] += weights[depth][filter] * pixels[depth][pixel], for a tile in local memory.
//
// A work-item's filters and pixels come in runs that take turns with the other work-items' runs, so the
// loads of neighbouring work-items are wide, adjacent and free of bank conflicts:
//
//     pixel     0 1 2 3 | 4 5 6 7 | 8 9 ...               | 0 1 2 3 + TILE_PIXELS / 2 | ...
//     held by   column 0 | column 1 | column 2             | column 0                  | ...
//
// TILE_FILTERS, TILE_PIXELS   block of the product that a team of work-items owns
// WORK_FILTERS, WORK_PIXELS   block that one work-item keeps in registers
// VECTOR                      pixels in one load and one fma
// UNROLL                      depth of one `multiply`

#include "vector.h"

#ifndef OPERANDS
#define OPERANDS local
#endif

#define ROWS (TILE_FILTERS / WORK_FILTERS)
#define COLUMNS (TILE_PIXELS / WORK_PIXELS)
#define TEAM (ROWS * COLUMNS)
#define WORK_VECTORS (WORK_PIXELS / VECTOR)
// A CPU broadcasts each weight straight from memory, so there they are not loaded in runs.
#define FILTER_RUN (VECTOR > 4 ? 1 : WORK_FILTERS % 4 == 0 ? 4 : WORK_FILTERS % 2 == 0 ? 2 : 1)

typedef struct {
  int row, column;
} Seat;

typedef struct {
  floatv at[WORK_FILTERS][WORK_VECTORS];
} Sums;

// Seats a team's members in squares of 2 × 2, up to four squares abreast. Local memory serves a wide load
// in half the passes when neighbours share addresses in pairs, and this way they do for both operands.
INLINE Seat seat_of(uint member) {
  const int side_x = COLUMNS % 2 ? 1 : 2, side_y = ROWS % 2 ? 1 : 2;
  const int abreast = COLUMNS % 8 == 0 ? 4 : COLUMNS / side_x;
  const int x = peel(&member, side_x), y = peel(&member, side_y);
  const int square_x = peel(&member, abreast), square_y = peel(&member, ROWS / side_y);
  const Seat seat = {square_y * side_y + y, (member * abreast + square_x) * side_x + x};
  return seat;
}

// Where in the tile a work-item's i-th filter and j-th pixel lie.
INLINE int filter_of(const Seat seat, const int i) {
  return (i / FILTER_RUN * ROWS + seat.row) * FILTER_RUN + i % FILTER_RUN;
}

INLINE int pixel_of(const Seat seat, const int j) {
  return (j / VECTOR * COLUMNS + seat.column) * VECTOR + j % VECTOR;
}

INLINE void clear(Sums* sums) {
  EACH (i, WORK_FILTERS)
    EACH (v, WORK_VECTORS) sums->at[i][v] = 0;
}

INLINE float sum_at(const Sums* sums, const int i, const int j) {
  const floatv vector = sums->at[i][j / VECTOR];
  return LANE(vector, j % VECTOR);
}

INLINE void multiply(Sums* sums, const Seat seat, OPERANDS const float* weights, const int weights_pitch,
                     OPERANDS const float* pixels, const int pixels_pitch) {
  weights += filter_of(seat, 0);
  pixels += pixel_of(seat, 0);
#if UNROLL <= 16
#pragma unroll
#else
#pragma unroll 8
#endif
  for (int depth = 0; depth < UNROLL; ++depth) {
    floatv pixel[WORK_VECTORS];
    EACH (v, WORK_VECTORS)
      pixel[v] = *(OPERANDS const floatv*)(pixels + depth * pixels_pitch + v * COLUMNS * VECTOR);
    EACH (run, WORK_FILTERS / FILTER_RUN) {
      float weight[4];
      LOAD_RUN_FROM(OPERANDS, weight, weights + depth * weights_pitch + run * ROWS * FILTER_RUN, FILTER_RUN)
      EACH (i, FILTER_RUN)
        EACH (v, WORK_VECTORS) {
          floatv* sum = &sums->at[run * FILTER_RUN + i][v];
          *sum = fma((floatv)weight[i], pixel[v], *sum);
        }
    }
  }
}

// Writes the sums into a row-major matrix, whose tile starts at `corner`.
INLINE void write_sums(const Sums* sums, const Seat seat, global float* corner, const int pitch) {
  EACH (i, WORK_FILTERS)
    EACH (v, WORK_VECTORS) {
      *(global floatv*)(corner + filter_of(seat, i) * pitch + pixel_of(seat, v * VECTOR)) = sums->at[i][v];
    }
}
