// A work-item's spatial tile: its rectangle of outputs, and the pixels that each tap reads for it.
//
// WORK_HEIGHT, WORK_WIDTH       the rectangle's size
// UNROLL_ROWS, UNROLL_COLUMNS   unroll the kernel's rows or columns, whose taps then share their loads

#define ITEM_PIXELS (WORK_HEIGHT * WORK_WIDTH)

#include "input.h"
#include "accumulators.h"

#define LOOP(unrolled) JOIN(LOOP_, unrolled)
#define LOOP_0 ROLLED
#define LOOP_1 _Pragma("unroll")

typedef struct {
  int left, top, n;
} SpatialTile;

INLINE SpatialTile tile_at(uint index, const int4 sizes) {
  SpatialTile tile;
  tile.left = peel(&index, CEIL_DIV(OUT_WIDTH, WORK_WIDTH)) * WORK_WIDTH;
  tile.top = peel(&index, CEIL_DIV(OUT_HEIGHT, WORK_HEIGHT)) * WORK_HEIGHT;
  tile.n = index;
  return tile;
}

INLINE void load_tap(quad* pixels, INPUT_PARAMETERS, const quad padding, const SpatialTile tile,
                     const int part, const int q, const int r, const int s, const int4 sizes) {
  EACH (p, ITEM_PIXELS) {
    const int y = tile.top * STRIDE_Y + (p / WORK_WIDTH * STRIDE_Y + r * DILATION_Y - PAD_TOP);
    const int x = tile.left * STRIDE_X + (p % WORK_WIDTH * STRIDE_X + s * DILATION_X - PAD_LEFT);
    pixels[p] = load_pixel(INPUT_ARGUMENTS, INSIDE(y, x), padding, tile.n, part, q, y, x, sizes);
  }
}

INLINE void store_tile(const Accumulators* accumulators, const SpatialTile tile, const int split,
                       const int part, const int first, RESULT_PARAMETERS, const int4 sizes) {
  EACH (q, WORK_QUADS) {
    float held[ITEM_PIXELS][4];
    EACH_EPILOGUE_PASS (pass)
      EACH (p, ITEM_PIXELS) {
        const int y = tile.top + p / WORK_WIDTH, x = tile.left + p % WORK_WIDTH;
        store_quad(pass, held[p], accumulators->total[p * WORK_QUADS + q], split, tile.n, part, first + q, y,
                   x, RESULT_ARGUMENTS, sizes);
      }
  }
}
