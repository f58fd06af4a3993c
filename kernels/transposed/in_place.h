// Where a tensor-core kernel stores the phases of a transposed convolution: straight in their places in its
// output. The layer's macros are those of the forward convolution: see autotune/problems/phases.py.
//
// Filters that are adjacent in the GEMM are adjacent in the output, so both layouts store along them:
//
//   NHWC   [groups][PHASES_Y][PHASES_X][filters of a group]
//   NCHW   [groups][filters of a group][PHASES_Y][PHASES_X]
//
// UPSAMPLING_Y, UPSAMPLING_X   the transposed convolution's stride
// FIRST_ROW, FIRST_COLUMN      of the first phase's first result. What lies outside the output is cropped.
// EXTRA_ROWS, EXTRA_COLUMNS    the output's size, less the input's times the stride

#define PHASES (PHASES_Y * PHASES_X)
#define PHASE_FILTERS (GEMM_M / PHASES)
#define UPSAMPLED_FILTERS (FILTERS / PHASES)
#define UPSAMPLED_TENSOR_CHANNELS (OUTPUT_TENSOR_CHANNELS / PHASES)
#define UPSAMPLED_HEIGHT (HEIGHT * UPSAMPLING_Y + EXTRA_ROWS)
#define UPSAMPLED_WIDTH (WIDTH * UPSAMPLING_X + EXTRA_COLUMNS)
#define UPSAMPLED_PLANE (UPSAMPLED_HEIGHT * UPSAMPLED_WIDTH)

#undef SPLIT_STRIDE
#define SPLIT_STRIDE (BATCH * UPSAMPLED_FILTERS * UPSAMPLED_PLANE)

INLINE int output_channel(const int gemm, const uint filter) {
  return gemm * PHASE_FILTERS + (NHWC ? filter % PHASE_FILTERS : filter / PHASES);
}

INLINE Access c_access(const int gemm, const int filter, const int tile, const int column, const int4 sizes) {
  const Coordinate at = coordinate_of(tile, column, sizes);
  const uint phase = NHWC ? (uint)filter / PHASE_FILTERS : (uint)filter % PHASES;
  const uint y = FIRST_ROW + at.y * UPSAMPLING_Y + (PHASES_Y > 1 ? phase / PHASES_X : 0);
  const uint x = FIRST_COLUMN + at.x * UPSAMPLING_X + phase % PHASES_X;
  const uint k = output_channel(gemm, filter), pixel = y * UPSAMPLED_WIDTH + x, n = at.n;
  const Access access = {NHWC ? (n * UPSAMPLED_PLANE + pixel) * UPSAMPLED_TENSOR_CHANNELS + k
                              : (n * UPSAMPLED_TENSOR_CHANNELS + k) * UPSAMPLED_PLANE + pixel,
                         at.valid & (at.n < BATCH) & (y < UPSAMPLED_HEIGHT) & (x < UPSAMPLED_WIDTH)};
  return access;
}
