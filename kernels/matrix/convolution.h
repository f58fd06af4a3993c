// The iterators of a convolution: a GEMM for each group, whose operand B is read straight from the input.
//
// Without PATCH it is an implicit GEMM. A tile is MMA_N consecutive output pixels of the batch, and each tap
// loads its own input pixels.
//
// With PATCH, a tile is BLOCK_HEIGHT × BLOCK_WIDTH outputs, and the rows of B are the pixels of the input
// patch under them, in reading order. Every tap then finds its pixels at a fixed shift. The results for the
// halo's columns (·) are computed and dropped:
//
//     patch   a b c d · ·        tap (0, 0) multiplies   a b c d · · e f g h
//             e f g h · ·        tap (0, 1)                b c d · · e f g h ·
//             · · · · · ·        tap (1, 0)                            e f g h · · · · · ·

#include "common/storage.h"
#include "taps.h"
#include "iterators.h"
#include "weights.h"
#include "common/split_k.h"

#define OUT_PLANE (OUT_HEIGHT * OUT_WIDTH)
#define SPLIT_STRIDE OUTPUT_ELEMENTS
#define ALL_INSIDE (PATCH + PAD_TOP + PAD_LEFT + PAD_BOTTOM + PAD_RIGHT == 0)  // a patch can overhang
#if defined(CONVOLUTION_3D) || defined(INPUT_IN_PLANES)
#define POINTWISE 0  // An output's flat index is not its input's.
#else
#define POINTWISE (ALL_INSIDE && KERNEL_HEIGHT * KERNEL_WIDTH * STRIDE_Y * STRIDE_X == 1)
#endif

typedef struct {
  int n, y, x;  // an output; an image of BATCH or more is padding
  bool valid;   // false under the halo, and past the edge
} Coordinate;

#if PATCH
#define PITCH (BLOCK_WIDTH + (SHIFTS_X - 1) * FOLDED_X * DILATION_X)
#ifdef POOL_KERNEL  // A tile holds whole windows, so it overlaps its neighbours if they do.
#include "common/pool.h"
#define POOLED_ROWS ((BLOCK_HEIGHT - POOL_KERNEL) / 2 + 1)
#define POOLED_COLUMNS ((BLOCK_WIDTH - POOL_KERNEL) / 2 + 1)
#define TILES_DOWN CEIL_DIV((uint)POOLED_HEIGHT, POOLED_ROWS)
#define TILES_ACROSS CEIL_DIV((uint)POOLED_WIDTH, POOLED_COLUMNS)
#define TILE_START(number, block) (2 * (number) * (((block) - POOL_KERNEL) / 2 + 1) - POOL_PADDING)
#else
#define TILES_DOWN CEIL_DIV((uint)OUT_HEIGHT, BLOCK_HEIGHT)
#define TILES_ACROSS CEIL_DIV((uint)OUT_WIDTH, BLOCK_WIDTH)
#define TILE_START(number, block) ((number) * (block))
#endif
#define PIXEL_TILES (BATCH * TILES_DOWN * TILES_ACROSS)
#define TAP_SHIFT(tap) ((tap) / SHIFTS_X * DILATION_Y * PITCH + (tap) % SHIFTS_X * FOLDED_X * DILATION_X)

INLINE Coordinate coordinate_of(uint tile, const uint b_row, const int4 sizes) {
  const int y = small_quotient(b_row, PITCH), x = b_row - y * PITCH;
  const int left = TILE_START(peel(&tile, TILES_ACROSS), BLOCK_WIDTH);
  const int top = TILE_START(peel(&tile, TILES_DOWN), BLOCK_HEIGHT);
  const bool valid = (x < min(BLOCK_WIDTH, OUT_WIDTH - left)) & (y < min(BLOCK_HEIGHT, OUT_HEIGHT - top));
  const Coordinate at = {tile, top + y, left + x, valid};
  return at;
}
#else
#define PIXEL_TILES CEIL_DIV((uint)(BATCH * OUT_PLANE), MMA_N)
#define TAP_SHIFT(tap) 0

INLINE Coordinate coordinate_of(const uint tile, const uint b_row, const int4 sizes) {
  uint pixel = tile * MMA_N + b_row;
  const int x = peel(&pixel, OUT_WIDTH), y = peel(&pixel, OUT_HEIGHT);
  const Coordinate at = {pixel, y, x, true};
  return at;
}
#endif

// Without a patch, pixels are numbered through the batch, which spares most of the divisions.
#define OUT_VOLUME (OUT_DEPTH * OUT_PLANE)
#define FLAT_INDEX(pixel, channels, channel) \
  (NHWC ? (pixel) * (channels) + (channel)   \
        : ((pixel) / OUT_VOLUME * (channels) + (channel)) * OUT_VOLUME + (pixel) % OUT_VOLUME)

typedef struct {
  int index, z, y, x;  // of the first offset
  int image;           // for a prologue
} Origin;

// Rows past the batch repeat earlier ones, and their results are dropped.
INLINE Origin origin_of(const int gemm, const int tile, const int b_row, const int4 sizes) {
  const Coordinate at = coordinate_of(tile, b_row, sizes);
  const uint pixel = min((uint)tile * MMA_N + b_row, (uint)(BATCH * OUT_PLANE - ROWS_PER_LOAD));
  Origin origin;
  origin.y = at.y * STRIDE_Y - PAD_TOP, origin.x = at.x * STRIDE_X - PAD_LEFT;
  origin.z = FIRST_Z(at.n), origin.image = min(at.n, BATCH - 1);
  origin.index = POINTWISE ? FLAT_INDEX(pixel, INPUT_TENSOR_CHANNELS, gemm * GEMM_CHANNELS)
                           : WINDOW_INDEX(min(at.n, BATCH - 1), gemm * GEMM_CHANNELS, origin.y, origin.x);
  return origin;
}

INLINE Access b_access(const Origin origin, const int step, const int k_slice, const int lane,
                       const int4 sizes) {
  // The offset is worked out once for as many values of k as are sure to share it.
  const int within = k_slice * VECTOR_K + lane;
  const int own = GEMM_CHANNELS % TILE_K == 0 ? within : GEMM_CHANNELS % VECTOR_K == 0 ? lane : 0;
  uint k = step * TILE_K + (within - own);
  const bool valid_k = SPLIT_K * K_STEPS * TILE_K == GEMM_K || k < GEMM_K;
  const int channel = own + (GEMM_K > GEMM_CHANNELS ? peel(&k, GEMM_CHANNELS) : k);
  const int x = peel(&k, OFFSETS_X) * DILATION_X;
  const int y = (KERNEL_DEPTH > 1 || OFFSETS_Y == 1 ? peel(&k, OFFSETS_Y) : k) * DILATION_Y;
  const int z = origin.z + (KERNEL_DEPTH > 1 ? k * DILATION_Z : 0);
  const bool inside = (ALL_INSIDE || INSIDE(origin.y + y, origin.x + x)) & INSIDE_Z(z);
  const Access access = {origin.index + TAP_OFFSET(channel, origin.y, origin.x, y, x) + SLICE_OFFSET(z),
                         valid_k & inside};
  return access;
}

// The first channel of a K slice, in a layer with a prologue, which has one group.
#define B_CHANNEL(step, k_slice) ((uint)((step) * TILE_K + (k_slice) * VECTOR_K) % CHANNELS)

#ifdef PHASES_IN_PLACE
#include "transposed/in_place.h"
#else
INLINE Access c_access(const int gemm, const int filter, const int tile, const int column, const int4 sizes) {
  const int k = gemm * GEMM_M + filter;
#if PATCH || OUTPUT_REORDERED
  const Coordinate at = coordinate_of(tile, column, sizes);
  const Access access = {OUTPUT_INDEX(at.n, k, at.y, at.x), at.valid & (at.n < BATCH)};
#else
  const uint pixel = (uint)tile * MMA_N + column;
  const Access access = {FLAT_INDEX(pixel, OUTPUT_TENSOR_CHANNELS, k), pixel < BATCH * OUT_PLANE};
#endif
  return access;
}
#endif
