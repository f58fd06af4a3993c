// How a consumer stores a tile of a layer with pooling: see common/pool.h. The staging buffer takes all of
// the tile's pixels for 64 filters. Each thread then finds the maxima of eight filters in some windows.

// One of a tile's pooled pixels, which are numbered in reading order.
INLINE Coordinate pooled_pixel(const int tile, const uint number, const int4 sizes) {
  const Coordinate corner = coordinate_of(tile, 0, sizes);
  const int y = (corner.y + POOL_PADDING) / 2 + number / POOLED_COLUMNS;
  const int x = (corner.x + POOL_PADDING) / 2 + number % POOLED_COLUMNS;
  const bool valid = (number < POOLED_ROWS * POOLED_COLUMNS) & (y < POOLED_HEIGHT) & (x < POOLED_WIDTH);
  const Coordinate at = {corner.n, y, x, valid & (corner.n < BATCH)};
  return at;
}

INLINE void store_pooled(global Target* target, const Accumulators* accumulators, local Vector* staging,
                         const int warpgroup, const OutputTile tile, const Finishing finishing,
                         const int4 sizes) {
  const Coordinate corner = coordinate_of(tile.tile, 0, sizes);
  const int pitch = LINE_BYTES / sizeof(Vector);
  EACH (repeat, REPEATS_M) {
    warpgroup_barrier(warpgroup);
    EACH (subtile, SUBTILES_N)
      stage_subtile(staging + subtile * SUBTILE_N * pitch, accumulators->at[repeat], subtile, finishing);
    warpgroup_barrier(warpgroup);

    const int filter = tile.first_filter + 64 * repeat + OWN_ALONG(0);
    ROLLED for (int i = 0; i < CEIL_DIV(POOLED_ROWS * POOLED_COLUMNS, LINES_AT_ONCE); ++i) {
      const Coordinate at = pooled_pixel(tile.tile, OWN_LINE(i), sizes);
      if (!at.valid || filter >= FILTERS) continue;
      Vector largest;
      EACH (tap, POOL_KERNEL * POOL_KERNEL) {
        const int y = under_pool(at.y, tap / POOL_KERNEL, OUT_HEIGHT) - corner.y;
        const int x = under_pool(at.x, tap % POOL_KERNEL, OUT_WIDTH) - corner.x;
        const Vector staged = staging[(y * PITCH + x) * pitch + THREAD % LINE_STORES];
        if (tap == 0) largest = staged;
        EACH (word, tap ? 4 : 0)
          ((uint*)&largest)[word] = greater_pair(((uint*)&largest)[word], ((const uint*)&staged)[word]);
      }
      *(global Vector*)(target + POOLED_INDEX(at.n, filter, at.y, at.x)) = largest;
    }
  }
}
