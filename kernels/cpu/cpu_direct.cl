// Direct convolution on a CPU, in NCHW, with vectors along the pixels. A task is one panel of a group's
// filters for one tile of outputs. Each work-group takes an equal run of the tasks, and copies a tile's
// input patch only once for all of its panels.
//
// The patch holds the padding, and has a plane for each channel and each phase of the stride. So a tap is a
// constant offset, and the tile is one flat run of pixels whose vectors may span rows. The sums that fall
// on the halo are dropped.
//
//   |<------- PITCH ------->|
//   +----------------+------+
//   | tile           | halo |
//   +----------------+      |
//   +-----------------------+
//
//   scratch   patch [GROUP_CHANNELS][PHASES_Y][PHASES_X][PLANE_FLOATS],
//             then sums [PANEL_FILTERS][SUMS_FLOATS]
//
// PANEL_FILTERS, RUN_VECTORS   the accumulators
// MAX_TILE_WIDTH               a multiple of RUN_PIXELS. Tiles are made as equal as they can be.

#include "lanes.h"

#define PHASES_Y LESSER(STRIDE_Y, SPAN_HEIGHT)
#define PHASES_X LESSER(STRIDE_X, SPAN_WIDTH)
#define HALO_HEIGHT ((SPAN_HEIGHT - 1) / STRIDE_Y)
#define HALO_WIDTH ((SPAN_WIDTH - 1) / STRIDE_X)
#define CHANNEL_FLOATS (PHASES_Y * PHASES_X * PLANE_FLOATS)
#define RUN_PIXELS (RUN_VECTORS * VECTOR)
#define PANELS CEIL_DIV(GROUP_FILTERS, PANEL_FILTERS)

#define LOAD_FLOATS(from) JOIN(vload, VECTOR)(0, from)
#define STORE_FLOATS(to, vector) JOIN(vstore, VECTOR)(vector, 0, to)

typedef JOIN(uint, VECTOR) uintv;

constant uint LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

typedef struct {
  int n, group, top, left, height, width, pitch;
} Tile;

// The size of the fewest equal parts of `extent` that are no larger than `most`.
INLINE int equal_part(const int extent, const int most) {
  return (extent - 1) / ((extent - 1) / most + 1) + 1;
}

// A vector of the pixels that lie STRIDE_X apart from (y, x) on, with the padding.
INLINE floatv load_pixels(global const element* input, const int n, const int channel, const int y,
                          const int x, const int4 sizes) {
  if (!INSIDE(y, 0)) return 0;
  const int reach = VECTOR * STRIDE_X;
  const long start = (long)INPUT_INDEX(n, channel, y, 0) + x;
#ifdef INPUT_PADDING_MODE
  const bool is_loadable = x >= 0 && x <= WIDTH - reach;
#else  // A load may reach into the neighbouring rows, whose pixels are then replaced by zeros.
  const bool is_loadable = start >= 0 && start <= BATCH * CHANNELS * HEIGHT * WIDTH - reach;
#endif
  if (STRIDE_X <= 2 && is_loadable) {
    floatv pixels = LOAD_VECTOR(input + start);
    if (STRIDE_X == 2) pixels = (floatv)(pixels.even, LOAD_VECTOR(input + start + VECTOR).even);
    const uintv columns = (uint)x + JOIN(vload, VECTOR)(0, LANE_NUMBERS) * (uint)STRIDE_X;
    return select((floatv)0, pixels, columns < (uint)WIDTH);
  }
  Lanes lanes;
  ROLLED for (int i = 0; i < VECTOR; ++i) {
    const int column = x + i * STRIDE_X;
    lanes.lane[i] = INSIDE(y, column) ? READ(input, INPUT_INDEX(n, channel, y, column)) : 0;
  }
  return lanes.vector;
}

// A row's last vector may overrun it, into a place that is written afterwards.
INLINE void copy_patch(global float* patch, global const element* input, const Tile tile, const int4 sizes) {
  ROLLED for (uint plane = 0; plane < GROUP_CHANNELS * PHASES_Y * PHASES_X; ++plane, patch += PLANE_FLOATS) {
    uint channel = plane;
    const int left = tile.left * STRIDE_X - PAD_LEFT + peel(&channel, PHASES_X);
    const int top = tile.top * STRIDE_Y - PAD_TOP + peel(&channel, PHASES_Y);
    channel += tile.group * GROUP_CHANNELS;
    ROLLED for (int y = 0; y < tile.height + HALO_HEIGHT; ++y) {
      for (int x = 0; x < tile.pitch; x += VECTOR) {
        const floatv pixels =
            load_pixels(input, tile.n, channel, top + y * STRIDE_Y, left + x * STRIDE_X, sizes);
        STORE_FLOATS(patch + y * tile.pitch + x, pixels);
      }
    }
  }
}

// One run of RUN_PIXELS outputs for each of a panel's filters.
INLINE void convolve_run(global float* to, global const float* patch, const int pitch,
                         global const float* weights) {
  floatv sums[PANEL_FILTERS][RUN_VECTORS];
  EACH (f, PANEL_FILTERS)
    EACH (v, RUN_VECTORS) sums[f][v] = 0;
  ROLLED for (int channel = 0; channel < GROUP_CHANNELS; ++channel, patch += CHANNEL_FLOATS) {
    ROLLED for (uint y = 0; y < SPAN_HEIGHT; y += DILATION_Y) {
      global const float* row = patch + y % STRIDE_Y * PHASES_X * PLANE_FLOATS + y / STRIDE_Y * pitch;
      for (uint x = 0; x < SPAN_WIDTH; x += DILATION_X, weights += PANEL_FILTERS) {
        global const float* tap = row + x % STRIDE_X * PLANE_FLOATS + x / STRIDE_X;
        floatv pixels[RUN_VECTORS];
        EACH (v, RUN_VECTORS) pixels[v] = LOAD_FLOATS(tap + v * VECTOR);
        EACH (f, PANEL_FILTERS)
          EACH (v, RUN_VECTORS) sums[f][v] = fma((floatv)weights[f], pixels[v], sums[f][v]);
      }
    }
  }
  EACH (f, PANEL_FILTERS)
    EACH (v, RUN_VECTORS) STORE_FLOATS(to + f * SUMS_FLOATS + v * VECTOR, sums[f][v]);
}

// It is not inlined, or the caller's constants would take registers and make the accumulators spill.
static __attribute__((noinline)) void convolve_tile(global float* sums, global const float* patch,
                                                    const int pixels, const int pitch,
                                                    global const float* weights) {
  ROLLED for (int pixel = 0; pixel < pixels; pixel += RUN_PIXELS)
      convolve_run(sums + pixel, patch + pixel, pitch, weights);
}

INLINE void finish_filter(global const float* sums, const Tile tile, const int filter, OUTPUT_PARAMETERS,
                          const int4 sizes) {
  const float shift = READ(bias, filter), gain = EPILOGUE_GAIN(bias, filter);
  ROLLED for (int y = 0; y < tile.height; ++y, sums += tile.pitch) {
    const int index = OUTPUT_INDEX(tile.n, filter, tile.top + y, tile.left);
    for (int x = 0; x < tile.width; x += VECTOR)
      finish_lanes((LOAD_FLOATS(sums + x) + shift) * gain, index + x, 1, tile.width - x, OUTPUT_ARGUMENTS);
  }
}

CPU_KERNEL cpu_direct(global const element* restrict input, global const float* restrict packed,
                      global float* restrict scratch, OUTPUT_PARAMETERS, const int4 sizes) {
  global float* patch = scratch + get_group_id(0) * SCRATCH_FLOATS;
  global float* sums = patch + GROUP_CHANNELS * CHANNEL_FLOATS;

  const int width =
      LESSER(OUT_WIDTH, CEIL_DIV(equal_part(OUT_WIDTH, MAX_TILE_WIDTH), RUN_PIXELS) * RUN_PIXELS);
  const int pitch = width + HALO_WIDTH, height = equal_part(OUT_HEIGHT, PLANE_FLOATS / pitch - HALO_HEIGHT);
  const int across = CEIL_DIV(OUT_WIDTH, width), down = CEIL_DIV(OUT_HEIGHT, height);
  const ulong tasks = BATCH * GROUPS * down * across * PANELS;
  const uint first = get_group_id(0) * tasks / get_num_groups(0);
  const uint end = (get_group_id(0) + 1) * tasks / get_num_groups(0);

  ROLLED for (uint task = first; task < end; ++task) {
    uint index = task;
    const int panel = peel(&index, PANELS);
    Tile tile = {.pitch = pitch};
    tile.left = peel(&index, across) * width, tile.width = LESSER(width, OUT_WIDTH - tile.left);
    tile.top = peel(&index, down) * height, tile.height = LESSER(height, OUT_HEIGHT - tile.top);
    tile.group = peel(&index, GROUPS), tile.n = index;
    if (task == first || panel == 0) copy_patch(patch, input, tile, sizes);

    global const float* weights = packed + (tile.group * PANELS + panel) * PADDED_K * PANEL_FILTERS;
    convolve_tile(sums, patch, (tile.height - 1) * pitch + tile.width, pitch, weights);

    const int filter = panel * PANEL_FILTERS;
    ROLLED for (int f = 0; f < LESSER(PANEL_FILTERS, GROUP_FILTERS - filter); ++f) {
      finish_filter(sums + f * SUMS_FLOATS, tile, tile.group * GROUP_FILTERS + filter + f, OUTPUT_ARGUMENTS,
                    sizes);
    }
  }
}
