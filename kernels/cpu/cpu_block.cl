// A block on a CPU, in NHWC. A work-group goes down a run of output rows, TILE_ROWS at a time. For each panel
// of wide channels it expands the new input rows into a ring, and filters the ring into a strip. Then it
// projects the strip. Both stay in the core's cache. A block with no expansion needs no ring.
//
//   scratch   rings [panels][RING_ROWS][RING_WIDTH][WIDE_VECTORS], then the strip [pixels][STRIP_PITCH]
//
// WIDE_VECTORS, EXPAND_PIXELS      a panel of wide channels, and the pixels that are expanded at once
// BY_PANEL                         a task is a row of one panel, and not of all. It has no projection.
// RUN_PIXELS                       the pixels that are filtered at once
// FILTER_VECTORS, PROJECT_PIXELS   the accumulators of the projection
//
// In int8 a ring has each pixel in the low bits of a word of its own, whose other bits meet weights of zero.
// The strip has them packed: see words.h.

#include "lanes.h"
#include "register_tile.h"
#include "common/block.h"

#define WIDE_PANEL (WIDE_VECTORS * VECTOR)
#define FILTER_PANEL (FILTER_VECTORS * VECTOR)
#define WIDE_PANELS CEIL_DIV(WIDE_CHANNELS, WIDE_PANEL)
#define INPUT_WORDS (CHANNELS / WORD_VALUES)
#define WIDE_WORDS CEIL_DIV(WIDE_CHANNELS, WORD_VALUES)
#define TASK_PANELS (BY_PANEL ? 1 : WIDE_PANELS)
#define PATCH_WIDTH ((RUN_PIXELS - 1) * STRIDE_X + SPAN_WIDTH)
#define RING_ROWS ((TILE_ROWS - 1) * STRIDE_Y + SPAN_HEIGHT)
// A row has its padding, and more for the last run's overhang.
#define RING_WIDTH (PAD_LEFT + WIDTH + PAD_RIGHT + (RUN_PIXELS - 1) * STRIDE_X)
#define RING_PITCH (RING_WIDTH * WIDE_VECTORS)
#define RINGS_SIZE (HAS_EXPAND * TASK_PANELS * RING_ROWS * RING_PITCH)
#define STRIP_SIZE (HAS_PROJECT * (TILE_ROWS * OUT_WIDTH + PROJECT_PIXELS) * STRIP_PITCH)

typedef JOIN(VALUE, VECTOR) Values;

// Runs `call` with `count` as a constant: the channels of the panel that starts at `first` of `total`.
#define WITH_COUNT(first, total, panel, call)             \
  if ((total) % (panel) && (first) + (panel) > (total)) { \
    const int count = (total) % (panel);                  \
    call;                                                 \
  } else {                                                \
    const int count = (panel);                            \
    call;                                                 \
  }

// The biases of the vector v in the panel of `count` channels that starts at `first` of `total`.
#define PANEL_BIASES(bias, total, first) \
  load_biases_among(bias, total, (first) + v * VECTOR, count - v * VECTOR)

#define START(sums, PIXELS, VECTORS, biases) \
  EACH (v, VECTORS)                          \
    EACH (i, PIXELS) sums[i][v] = v * VECTOR < count ? BIASES_AHEAD(biases) : 0

// AFTER gives a wide tensor's words from a layer's sums, and INPUT_WORD the word k of a pixel's channels.
// ROUNDING reads what the first needs: the bounds, and the odd part of the zero point. It comes before the
// loops, where a compiler would read that again after each store.
#ifdef QUANTIZED
#define ROUNDING(LAYER, bias) (float3)(byte_bounds(INPUT_LEAST, true, bias, LAYER##_CONSTANTS), (bias)->odd)
#define AFTER(LAYER, x, rounding) \
  (JOIN(as_int, VECTOR)(rounded_output(x, rounding.xy, rounding.z)) ^ PIXEL_FLIP)
#if WORD_VALUES == 4
#define INPUT_WORD(pixel, k) ((wordv)(((global const word*)(pixel))[k]) ^ as_int(FLIPPED(0)))
#else
#define INPUT_WORD(pixel, k) as_int(convert_short2(vload2(k, pixel)))
#endif
#else
#define ROUNDING(LAYER, bias) 0
#define AFTER(LAYER, x, rounding) AFTER_##LAYER(x)
#define INPUT_WORD(pixel, k) (pixel)[k]
#endif

INLINE void fill_padding(global wordv* row, const wordv padding, const int4 sizes) {
  ROLLED for (int i = 0; i < PAD_LEFT * WIDE_VECTORS; ++i) row[i] = padding;
  ROLLED for (int i = (PAD_LEFT + WIDTH) * WIDE_VECTORS; i < RING_PITCH; ++i) row[i] = padding;
}

#if HAS_EXPAND
// Expands an image's rows from `y` to `end` into a ring, for the `count` wide channels from `channel` on.
INLINE void fill_ring(global wordv* ring, global const element* image, global const wordv* weights,
                      EPILOGUE_BIAS_PARAMETER, const int channel, const int count, int y, const int end,
                      const int4 sizes) {
  const float3 rounding = ROUNDING(EXPAND, bias);
  const int pixels = (end - y) * WIDTH;
  image += INPUT_INDEX(0, 0, y, 0);
  global wordv* to = ring + y % RING_ROWS * RING_PITCH + PAD_LEFT * WIDE_VECTORS;
  int x = 0;
  weights += channel / VECTOR * INPUT_WORDS;
  global const char* ahead = (global const char*)(weights + INPUT_WORDS * WIDE_VECTORS);
  const int pace = LESSER(LINE_BYTES, CEIL_DIV(WIDE_PANEL * 4 * EXPAND_PIXELS, pixels));
  ROLLED for (int pixel = 0; pixel < pixels; pixel += EXPAND_PIXELS) {
    const int last = pixels - 1 - pixel;
    global const element* a = image + pixel * INPUT_TENSOR_CHANNELS;
    wordv sums[EXPAND_PIXELS][WIDE_VECTORS];
    START(sums, EXPAND_PIXELS, WIDE_VECTORS, PANEL_BIASES(bias, WIDE_CHANNELS, channel));
    MULTIPLY_TILE(sums, EXPAND_PIXELS, WIDE_VECTORS, v * VECTOR < count,
                  INPUT_WORD(a + LESSER(i, last) * INPUT_TENSOR_CHANNELS, k), weights, INPUT_WORDS,
                  INPUT_WORDS % 2 == 0, 1, ahead, pace);
    EACH (i, EXPAND_PIXELS) {
      if (i > last) continue;
      EACH (v, WIDE_VECTORS) {
        if (v * VECTOR >= count) continue;
        to[v] = AFTER(EXPAND, with_other_biases(sums[i][v], PANEL_BIASES(bias, WIDE_CHANNELS, channel)),
                      rounding);
      }
      to += WIDE_VECTORS;
      if (++x == WIDTH) x = 0, to = ring + ++y % RING_ROWS * RING_PITCH + PAD_LEFT * WIDE_VECTORS;
    }
  }
}
#endif

// Adds the depthwise sums of a run of pixels in an output row, for `count` channels. Both `ring` and `image`
// start at those channels.
INLINE void filter_run(wordv* sums, global const wordv* ring, global const element* image,
                       global const wordv* taps, const int top, const int left, const int count,
                       const wordv padding, const int4 sizes) {
  ROLLED for (int r = 0; r < KERNEL_HEIGHT; ++r, taps += KERNEL_WIDTH) {
    const int y = top * STRIDE_Y - PAD_TOP + r * DILATION_Y;
    if (!INSIDE(y, 0)) {
      add_padding(sums, RUN_PIXELS, taps, padding);
      continue;
    }
    global const wordv* row = ring + (uint)y % RING_ROWS * RING_PITCH + left * STRIDE_X * WIDE_VECTORS;
    EACH (column, PATCH_WIDTH) {
      const int x = left * STRIDE_X - PAD_LEFT + column;
      const wordv pixel = HAS_EXPAND     ? row[column * WIDE_VECTORS]
                          : INSIDE(0, x) ? load_channels(image + INPUT_INDEX(0, 0, y, x), count)
                                         : padding;
      EACH (i, RUN_PIXELS) {
        const int reach = column - i * STRIDE_X;
        if (reach < 0 || reach >= SPAN_WIDTH || reach % DILATION_X) continue;
        sums[i] = multiply_add(pixel, taps[reach / DILATION_X], sums[i]);
      }
    }
  }
}

// Projects a strip's pixels into the outputs from `index` on, for the `count` filters from `filter` on.
INLINE void project(global const wordv* strip, global const wordv* weights, const int pixels, const int index,
                    const int filter, const int count, OUTPUT_PARAMETERS, const int4 sizes) {
  weights += filter / VECTOR * WIDE_WORDS;
  global const char* ahead = (global const char*)(weights + WIDE_WORDS * FILTER_VECTORS);
  const int pace = LESSER(LINE_BYTES, CEIL_DIV(FILTER_PANEL * 4 * PROJECT_PIXELS, pixels));
  ROLLED for (int pixel = 0; pixel < pixels; pixel += PROJECT_PIXELS) {
    global const word* a = (global const word*)(strip + pixel * STRIP_PITCH);
    wordv sums[PROJECT_PIXELS][FILTER_VECTORS];
    START(sums, PROJECT_PIXELS, FILTER_VECTORS, PANEL_BIASES(bias, FILTERS, filter));
    MULTIPLY_TILE(sums, PROJECT_PIXELS, FILTER_VECTORS, v * VECTOR < count, a[i * STRIP_PITCH * VECTOR + k],
                  weights, WIDE_WORDS, WIDE_WORDS % 2 == 0, 1, ahead, pace);
    // A rolled loop reads the epilogue's numbers only once. It needs the sums in memory.
    wordv stored[PROJECT_PIXELS][FILTER_VECTORS];
    EACH (i, PROJECT_PIXELS)
      EACH (v, FILTER_VECTORS) stored[i][v] = sums[i][v];
    ROLLED for (int i = 0; i < LESSER(PROJECT_PIXELS, pixels - pixel); ++i) {
      EACH (v, FILTER_VECTORS)
        if (v * VECTOR < count)
          finish_channels(with_other_biases(stored[i][v], PANEL_BIASES(bias, FILTERS, filter)),
                          index + OUTPUT_INDEX(0, filter + v * VECTOR, 0, pixel + i), count - v * VECTOR,
                          OUTPUT_ARGUMENTS, sizes);
    }
  }
}

// A layer that the block lacks has the depthwise layer's arguments, which are not read in its place.
CPU_KERNEL cpu_block(global const element* restrict input, global const wordv* restrict expand_weights,
                     global const EPILOGUE_BIAS_TYPE* restrict expand_bias, global const wordv* restrict taps,
                     global const EPILOGUE_BIAS_TYPE* restrict depthwise_bias,
                     global const wordv* restrict project_weights, global wordv* restrict rings,
                     OUTPUT_PARAMETERS, SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  rings += get_group_id(0) * (RINGS_SIZE + STRIP_SIZE);
  global wordv* strip = rings + RINGS_SIZE;
  const wordv padding = PADDING_VALUE(depthwise_bias);
#if HAS_PROJECT
  const float3 rounding = ROUNDING(DEPTHWISE, depthwise_bias);
#endif
  ROLLED for (int row = 0; row < HAS_EXPAND * TASK_PANELS * RING_ROWS; ++row)
      fill_padding(rings + row * RING_PITCH, padding, sizes);

  const ulong tasks = BATCH * (WIDE_PANELS / TASK_PANELS) * OUT_HEIGHT;
  const uint end = (get_group_id(0) + 1) * tasks / get_num_groups(0);
  int rows, filled = 0;  // The rings have the input's rows up to `filled`.
  ROLLED for (uint task = get_group_id(0) * tasks / get_num_groups(0); task < end; task += rows) {
    uint n = task;
    const int top = peel(&n, OUT_HEIGHT), first_panel = peel(&n, WIDE_PANELS / TASK_PANELS);
    rows = min(TILE_ROWS, min(OUT_HEIGHT - top, (int)(end - task)));
    const int first_y = max(top ? filled : 0, top * STRIDE_Y - PAD_TOP);
    filled = clamp((top + rows - 1) * STRIDE_Y - PAD_TOP + SPAN_HEIGHT, 0, HEIGHT);
    global const element* image = input + INPUT_INDEX((int)n, 0, 0, 0);

    ROLLED for (int panel = 0; panel < TASK_PANELS; ++panel) {
      global wordv* ring = rings + panel * RING_ROWS * RING_PITCH;
      const int first = (first_panel + panel) * WIDE_PANEL;
#if HAS_EXPAND
      if (first_y < filled)
        WITH_COUNT(first, WIDE_CHANNELS, WIDE_PANEL,
                   fill_ring(ring, image, expand_weights, expand_bias, first, count, first_y, filled, sizes));
#endif
      ROLLED for (int c = first; c < min(first + WIDE_PANEL, WIDE_CHANNELS); c += VECTOR, ++ring) {
        const int count = LANES_AT(c, WIDE_CHANNELS);
        const Biases biases = load_biases_among(depthwise_bias, WIDE_CHANNELS, c, count);
        ROLLED for (int row = 0; row < rows; ++row) {
          ROLLED for (int left = 0; left < OUT_WIDTH; left += RUN_PIXELS) {
            wordv sums[RUN_PIXELS];
            EACH (i, RUN_PIXELS) sums[i] = BIASES_AHEAD(biases);
            filter_run(sums, ring, image + c, taps + c / VECTOR * KERNEL_HEIGHT * KERNEL_WIDTH, top + row,
                       left, count, padding, sizes);
            EACH (i, RUN_PIXELS) {
              if (OUT_WIDTH % RUN_PIXELS && left + i >= OUT_WIDTH) continue;
              const floatv x = with_other_biases(sums[i], biases);
#if HAS_PROJECT
              global Values* to = (global Values*)(strip + (row * OUT_WIDTH + left + i) * STRIP_PITCH);
              to[c / VECTOR] = JOIN(convert_, JOIN(VALUE, VECTOR))(AFTER(DEPTHWISE, x, rounding));
#else
              finish_channels(x, OUTPUT_INDEX((int)n, c, top + row, left + i), count, OUTPUT_ARGUMENTS,
                              sizes);
#endif
            }
          }
        }
      }
    }
    const int index = OUTPUT_INDEX((int)n, 0, top, 0);
    ROLLED for (int filter = 0; filter < HAS_PROJECT * FILTERS; filter += FILTER_PANEL) WITH_COUNT(
        filter, FILTERS, FILTER_PANEL,
        project(strip, project_weights, rows * OUT_WIDTH, index, filter, count, OUTPUT_ARGUMENTS, sizes));
  }
}
