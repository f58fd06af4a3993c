// A warp's tile, where each of a lane's results lies in it, and their way to the output.
//
// A lane numbers its RESULTS so that each STORE_WIDTH of them are adjacent in the output.
//
// ADJACENT_PIXELS   how many of a lane's pixels follow one another in the image
// CHANNELS_LAST     a store lies along the filters. Those are packed so that a lane has four adjacent ones
//                   of each two blocks: see `filter_of`. Otherwise it has two of each block.

#define LANE_FILTERS (2 * WORK_BLOCKS)
#define RESULTS (WORK_PIXELS * LANE_FILTERS)
#define ADJACENT_FILTERS (CHANNELS_LAST ? 4 : 2)

typedef struct {
  int gemm, pixels, filters;  // its GEMM, and its tile's index along the pixels and along the filters
  int slice;                  // which of the SLICED_K parts of the sum it has
} WarpTile;

// Filters change fastest, so that the work-groups which read the same pixels run together.
INLINE WarpTile own_tile(const int4 sizes) {
  uint group = get_group_id(0), warp = get_local_id(0) / WARP;
  WarpTile tile;
  tile.slice = peel(&warp, SLICED_K);
  tile.filters = peel(&group, CEIL_DIV(FILTER_TILES, WARPS_N)) * WARPS_N + peel(&warp, WARPS_N);
  tile.gemm = peel(&group, GEMMS);
  tile.pixels = group * WARPS_M + peel(&warp, WARPS_M);
  return tile;
}

// Where one of a lane's pixels or filters lies in the tile. The iterators call a pixel's place its column.
INLINE int column_of(const uint pixel) {
  return (pixel / ADJACENT_PIXELS * 8 + LANE_ROW) * ADJACENT_PIXELS + pixel % ADJACENT_PIXELS;
}
INLINE int tile_filter_of(const uint filter) {
  return (filter / ADJACENT_FILTERS * 4 + LANE_SLICE) * ADJACENT_FILTERS + filter % ADJACENT_FILTERS;
}

// The number of the result for a pixel, and for the first or the second of the lane's filters in a block.
INLINE int result_number(const int pixel, const int block, const int second) {
  if (CHANNELS_LAST) return pixel * LANE_FILTERS + block / 2 * 4 + 2 * second + block % 2;
  return (2 * block + second) * WORK_PIXELS + pixel;
}

// The warps that share a sum take turns at its stores. This is the first result of a warp's own store `i`.
#define OWN_STORES CEIL_DIV(RESULTS / STORE_WIDTH, SLICED_K)
#define FIRST_RESULT(i, slice) ((uint)((i) * SLICED_K + (slice)) * STORE_WIDTH)
#define HAS_STORE(i, slice) (FIRST_RESULT((i) + 1, 0) <= RESULTS || FIRST_RESULT(i, slice) < RESULTS)

// Leaves the sums for the warp's own stores at the start of `totals`.
//
//   partials  [warps][RESULTS][WARP]
INLINE void add_slices(float* totals, local float* partials, const int slice) {
  partials += (get_local_id(0) / WARP - slice) * RESULTS * WARP + LANE;
  EACH (result, RESULTS) partials[(slice * RESULTS + result) * WARP] = totals[result];
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH (i, OWN_STORES)
    EACH (along, STORE_WIDTH) {
      const int result = HAS_STORE(i, slice) ? FIRST_RESULT(i, slice) + along : 0;
      float sum = -0.0f;
      EACH (other, SLICED_K) sum += partials[(other * RESULTS + result) * WARP];
      totals[i * STORE_WIDTH + along] = sum;
    }
}

INLINE void prefetch_to_l1(global const void* address) {
#if PTX
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
#endif
}

// The bias and the weights' exponents (see scales.h) are needed only at the end, and until then there are no
// registers to spare for them.
INLINE void prefetch_constants(const WarpTile tile, global const uint* weight_exponents,
                               global const element* bias) {
  const int filter = min(tile.filters * TILE_FILTERS + (int)LANE * TILE_FILTERS / WARP, GEMM_M - 1);
  prefetch_to_l1(bias + tile.gemm * GEMM_M + filter);
  if (SCALED) prefetch_to_l1(weight_exponents + tile.gemm * GEMM_M + filter);
}

// The filter of the first result of a warp's own store `i`, within its GEMM.
INLINE int stored_filter(const WarpTile tile, const int i) {
  const uint first = FIRST_RESULT(i, tile.slice);
  return tile.filters * TILE_FILTERS +
         tile_filter_of(CHANNELS_LAST ? first % LANE_FILTERS : first / WORK_PIXELS);
}

INLINE bool has_filter(const WarpTile tile, const int i) {
  const bool whole_tiles = GEMM_M % (WARPS_N * TILE_FILTERS) == 0;
  return HAS_STORE(i, tile.slice) & (whole_tiles || stored_filter(tile, i) < GEMM_M);
}

// Adds the bias, after taking the weights' scale out of each total.
INLINE void add_bias(float* totals, const WarpTile tile, global const uint* weight_exponents,
                     global const element* bias) {
  EACH (i, OWN_STORES)
    EACH (along, STORE_WIDTH) {
      const int first = tile.gemm * GEMM_M + (has_filter(tile, i) ? stored_filter(tile, i) : 0);
      const int filter = first + (CHANNELS_LAST ? along : 0);
      float* total = totals + i * STORE_WIDTH + along;
      *total = fma(*total, SCALED ? as_float(weight_exponents[filter]) : 1, READ(bias, filter));
    }
}

INLINE void store_results(const float* totals, const WarpTile tile, OUTPUT_PARAMETERS, const int4 sizes) {
  float held[OWN_STORES][STORE_WIDTH];
  EACH_EPILOGUE_PASS (pass)
    EACH (i, OWN_STORES) {
      const uint first = FIRST_RESULT(i, tile.slice);
      const int column = column_of(CHANNELS_LAST ? first / LANE_FILTERS : first % WORK_PIXELS);
      const Access access = c_access(tile.gemm, stored_filter(tile, i), tile.pixels, column, sizes);
      if (access.valid & has_filter(tile, i))
        epilogue_pass(pass, held[i], totals + i * STORE_WIDTH, access.index, STORE_WIDTH, OUTPUT_ARGUMENTS);
    }
}
