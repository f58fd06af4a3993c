// How a consumer stores a tile of a layer with pooling: see common/pool.h. The staging buffer takes all of
// the tile's pixels for 64 filters. Each thread then finds the maxima of a vector of filters in some windows.

// One of a tile's pooled pixels, which are numbered in reading order.
INLINE Coordinate pooled_pixel(const int tile, const uint number, const int4 sizes) {
  const Coordinate corner = coordinate_of(tile, 0, sizes);
  const int y = (corner.y + POOL_PADDING) / 2 + number / POOLED_COLUMNS;
  const int x = (corner.x + POOL_PADDING) / 2 + number % POOLED_COLUMNS;
  const bool valid = (number < POOLED_ROWS * POOLED_COLUMNS) & (y < POOLED_HEIGHT) & (x < POOLED_WIDTH);
  const Coordinate at = {corner.n, y, x, valid & (corner.n < BATCH)};
  return at;
}

#if TARGET_BYTES == 1
// Bytes are compared as the high halves of 16-bit integers: the odd ones where they lie, and the even ones
// shifted.
#define PASSES 2
#define JOINED(largest) ((largest)[0] & 0xff00ff00 | (largest)[1] >> 8 & 0x00ff00ff)

INLINE uint greater_word(uint a, const uint b) {
#if INSTRUCTION == WGMMA && OUTPUT_LEAST
  asm("max.s16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
#elif INSTRUCTION == WGMMA
  asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
#else
  a = OUTPUT_LEAST ? as_uint(max(as_short2(a), as_short2(b))) : as_uint(max(as_ushort2(a), as_ushort2(b)));
#endif
  return a;
}
#else
#define PASSES 1
#define JOINED(largest) (largest)[0]
#define greater_word greater_pair
#endif

INLINE void store_pooled(global Target* target, const Accumulators* accumulators, local Vector* staging,
                         const int warpgroup, const OutputTile tile, const Finishing finishing,
                         const int4 sizes) {
  const Coordinate corner = coordinate_of(tile.tile, 0, sizes);
  const int pitch = LINE_BYTES / sizeof(Vector);
  EACH (repeat, REPEATS_M) {
    warpgroup_barrier(warpgroup);
    EACH (subtile, SUBTILES_N)
      stage_finished(staging + subtile * SUBTILE_N * pitch, accumulators->at[repeat], subtile, finishing);
    warpgroup_barrier(warpgroup);

    const int filter = tile.first_filter + 64 * repeat + OWN_ALONG(0);
    ROLLED for (int i = 0; i < CEIL_DIV(POOLED_ROWS * POOLED_COLUMNS, LINES_AT_ONCE); ++i) {
      const Coordinate at = pooled_pixel(tile.tile, OWN_LINE(i), sizes);
      if (!at.valid || filter >= FILTERS) continue;
      Vector largest[PASSES];
      EACH (tap, POOL_KERNEL * POOL_KERNEL) {
        const int y = under_pool(at.y, tap / POOL_KERNEL, OUT_HEIGHT) - corner.y;
        const int x = under_pool(at.x, tap % POOL_KERNEL, OUT_WIDTH) - corner.x;
        const Vector staged = staging[(y * PITCH + x) * pitch + THREAD % LINE_STORES];
        EACH (pass, PASSES)
          EACH (word, 4) {
            const uint pair = ((const uint*)&staged)[word] << 8 * pass;
            uint* own = (uint*)&largest[pass] + word;
            *own = tap ? greater_word(*own, pair) : pair;
          }
      }
      *(global Vector*)(target + POOLED_INDEX(at.n, filter, at.y, at.x)) = JOINED(largest);
    }
  }
}
