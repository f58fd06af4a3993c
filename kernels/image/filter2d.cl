// An image filter, whose channels are interleaved and share one kernel. A row is a flat run of values in
// which neighbouring taps lie CHANNELS apart, so vectors are full whatever the number of channels.
//
// A work-item moves down a strip. It reads each row once, and adds it to the sums of the KERNEL_HEIGHT output
// rows that it reaches. The oldest of those is then complete, and the others move up:
//
//     one row  ─ last tap row ─►  sums[0]  ─► stored
//              ─ ...          ─►  ...
//              ─ tap row 0    ─►  sums[KERNEL_HEIGHT - 1]  ◄─ the bias
//
// A SEPARABLE kernel filters the row across once, and then adds that result down the sums.
//
//   weights  [kernel height][kernel width], or a column and then a row if SEPARABLE
//
// VECTOR, WORK_VECTORS   values in a vector, and vectors across a strip
// WORK_HEIGHT            rows of a strip
// UNROLL                 unroll the taps
// ALIGNED                rows are whole vectors. Each is loaded once, and the taps pick their lanes from it.
// ROWS_AHEAD             rows of an 8-bit image whose loads are in flight, as packed words
// PREFETCH_ROWS          further rows that are on their way to the cache, which takes no registers
// FLOAT_INPUT            the image holds floats, of 16 or 32 bits
// EDGES_APART            The LEFT_STRIPS and RIGHT_STRIPS may reach into the padding, where a GPU's work-item
//                        would take longer than the rest of the image. So the last work-groups take their
//                        values instead, a work-item for each column and EDGE_HEIGHT rows.

#include "tensor.h"
#include "pixel_vectors.h"

#define EPILOGUE_VALUE floatv
#include "common/epilogue_values.h"

#define ROW_LENGTH (WIDTH * CHANNELS)
#define SUMS (KERNEL_HEIGHT * WORK_VECTORS)
#define STRIP_WIDTH (WORK_VECTORS * VECTOR)
// The values that a strip reads on one side of its own, in whole vectors if they are aligned.
#define HALO(pixels) (ALIGNED ? CEIL_DIV((pixels) * CHANNELS, VECTOR) * VECTOR : (pixels) * CHANNELS)
#define PATCH_WIDTH (HALO(PAD_LEFT) + STRIP_WIDTH + HALO(PAD_RIGHT))
#define PATCH_VECTORS (PATCH_WIDTH / VECTOR)
#define STRIPS_ACROSS CEIL_DIV(ROW_LENGTH, STRIP_WIDTH)

#if UNROLL
#define EACH_TAP(i, count) EACH (i, count)
#else
#define EACH_TAP(i, count) ROLLED for (int i = 0; i < (count); ++i)
#endif

// The stored coordinate for a padded one, or -1 for a zero. The padding may be many times the image's size.
INLINE int source_coordinate(int at, const int size) {
#ifdef INPUT_PADDING_MODE
  if (size == 1) return 0;
  while ((uint)at >= (uint)size) at = stored_coordinate(at, size);
#endif
  return (uint)at < (uint)size ? at : -1;
}

// The vector from the value `first` of a row on. An `interior` one is known to lie inside the row.
INLINE floatv load_padded(global const INPUT_TYPE* row, const int first, const bool interior,
                          const int4 sizes) {
  if (interior || (first >= 0 && first <= ROW_LENGTH - VECTOR)) return load_vector(row + first, ALIGNED);
  float lanes[VECTOR];
  ROLLED for (int i = 0; i < VECTOR; ++i) {
    int at = first + i;
    if ((uint)at >= (uint)ROW_LENGTH) {
      const int x = at < 0 ? (at + 1) / CHANNELS - 1 : at / CHANNELS;
      at = source_coordinate(x, WIDTH) * CHANNELS + (at - x * CHANNELS);
    }
    lanes[i] = at < 0 ? 0 : READ_AS(INPUT_TYPE, row, at);
  }
  return vector_at(lanes);
}

// A zero tap is skipped, so that a NaN under it is not seen. That takes a branch for each tap, so only images
// of floats do it, and their interior strips only if the kernel has such a tap.
#define IS_SKIPPED(weight) (FLOAT_INPUT && (weight) == 0)

INLINE bool skips_any_tap(global const float* weights) {
  bool found = false;
  EACH_TAP (i, SEPARABLE ? KERNEL_HEIGHT + KERNEL_WIDTH : KERNEL_HEIGHT * KERNEL_WIDTH)
    found |= IS_SKIPPED(weights[i]);
  return found;
}

INLINE void add_products(floatv* sums, const floatv* pixels, const float weight, const bool skipping) {
  if (skipping && IS_SKIPPED(weight)) return;
  EACH (v, WORK_VECTORS) sums[v] = fma(pixels[v], (floatv)weight, sums[v]);
}

// A row's values come from its `patch` if they are ALIGNED, and otherwise from the `row` itself.
INLINE void add_row(floatv* sums, const float* patch, global const INPUT_TYPE* row,
                    global const float* weights, const int left, const bool interior, const bool skipping,
                    const int4 sizes) {
  floatv across[WORK_VECTORS];
  EACH (v, WORK_VECTORS) across[v] = -0.0f;
  EACH_TAP (s, KERNEL_WIDTH) {
    floatv pixels[WORK_VECTORS];
    EACH (v, WORK_VECTORS) {
      const int offset = v * VECTOR + (s - PAD_LEFT) * CHANNELS;
#if ALIGNED
      pixels[v] = vector_at(patch + HALO(PAD_LEFT) + offset);
#else
      pixels[v] = load_padded(row, left + offset, interior, sizes);
#endif
    }
    if (SEPARABLE) add_products(across, pixels, weights[KERNEL_HEIGHT + s], skipping);
    EACH_TAP (i, SEPARABLE ? 0 : KERNEL_HEIGHT)
      add_products(sums + i * WORK_VECTORS, pixels, weights[(KERNEL_HEIGHT - 1 - i) * KERNEL_WIDTH + s],
                   skipping);
  }
  EACH_TAP (i, SEPARABLE ? KERNEL_HEIGHT : 0)
    add_products(sums + i * WORK_VECTORS, across, weights[KERNEL_HEIGHT - 1 - i], skipping);
}

INLINE void store_row(global OUTPUT_TYPE* row, const floatv* sums, const int left, const float2 bounds,
                      const bool interior, const int4 sizes) {
  EACH (v, WORK_VECTORS) {
    const floatv values = epilogue_clamp(sums[v], bounds);
    const int first = left + v * VECTOR;
    if (interior || first <= ROW_LENGTH - VECTOR) {
      store_vector(row + first, values, ALIGNED);
    } else {
      EACH (i, ALIGNED ? 0 : VECTOR)
        if (first + i < ROW_LENGTH) WRITE_AS(OUTPUT_TYPE, row, first + i, LANE(values, i));
    }
  }
}

typedef struct {
  int left, top, bottom;
} Strip;

INLINE void move_up(floatv* sums, const float bias) {
  EACH_TAP (i, SUMS) sums[i] = i + WORK_VECTORS < SUMS ? sums[i + WORK_VECTORS] : (floatv)bias;
}

INLINE void filter_strip(global const INPUT_TYPE* input, global const float* weights, const float bias,
                         global OUTPUT_TYPE* output, const float2 bounds, const Strip strip,
                         const bool interior, const bool skipping, const int4 sizes) {
  floatv sums[SUMS];
  EACH_TAP (i, SUMS) sums[i] = bias;
  // y is the output row of sums[0].
  ROLLED for (int y = strip.top - (KERNEL_HEIGHT - 1); y < strip.bottom; ++y) {
    const int source = source_coordinate(y + PAD_BOTTOM, HEIGHT);
    if (source >= 0) {
      global const INPUT_TYPE* row = input + source * ROW_LENGTH;
      float patch[ALIGNED ? PATCH_WIDTH : 1];
      EACH (v, ALIGNED ? PATCH_VECTORS : 0) {
        const floatv loaded = load_padded(row, strip.left - HALO(PAD_LEFT) + v * VECTOR, interior, sizes);
        EACH (i, VECTOR) patch[v * VECTOR + i] = LANE(loaded, i);
      }
      add_row(sums, patch, row, weights, strip.left, interior, skipping, sizes);
    }
    // Incomplete sums go to the first row too, and are overwritten. With a branch here, LLVM moves the
    // products below it and spills all of their operands.
    store_row(output + max(y, strip.top) * ROW_LENGTH, sums, strip.left, bounds, interior, sizes);
    move_up(sums, bias);
  }
}

#include "edge_column.h"

#if ROWS_AHEAD
#include "packed_bytes.h"

INLINE void prefetch_row(global const uchar* input, const Strip strip, const int y, const int4 sizes) {
  const uint source = min((uint)(y + PAD_BOTTOM), (uint)min(strip.bottom + PAD_BOTTOM, HEIGHT) - 1);
  prefetch_strip(input + (source * ROW_LENGTH + strip.left));
}

// The last patch that output row y needs. The image is taller than its padding, so this takes no loop.
INLINE void load_words(Words* words, global const uchar* input, const Strip strip, const int y,
                       const int4 sizes) {
  int source = clamp(y + PAD_BOTTOM, -PAD_TOP, strip.bottom - 1 + PAD_BOTTOM);
#ifdef INPUT_PADDING_MODE
  source = stored_coordinate(source, HEIGHT);
  const bool inside = true;
#else
  const bool inside = (uint)source < (uint)HEIGHT;
#endif
  global const uchar* from = input + (source * ROW_LENGTH + strip.left - HALO(PAD_LEFT));
  EACH (v, PATCH_VECTORS) words[v] = inside ? ((global const Words*)from)[v] : 0;
  if (PREFETCH_ROWS) prefetch_row(input, strip, y + PREFETCH_ROWS, sizes);
}

// filter_strip for the interior of an 8-bit image. It starts early enough to take whole rounds of ROWS_AHEAD.
INLINE void filter_bytes(global const uchar* input, global const float* weights, const float bias,
                         global uchar* output, const Strip strip, const int4 sizes) {
  const int rounds = CEIL_DIV(strip.bottom - strip.top + KERNEL_HEIGHT - 1, ROWS_AHEAD);
  int y = strip.bottom - rounds * ROWS_AHEAD;
  Words ahead[ROWS_AHEAD][PATCH_VECTORS];
  EACH (row, ROWS_AHEAD) load_words(ahead[row], input, strip, y + row, sizes);
  EACH (row, PREFETCH_ROWS) prefetch_row(input, strip, y + row, sizes);
  floatv sums[SUMS];
  EACH (i, SUMS) sums[i] = bias;
  ROLLED while (y < strip.bottom) {
    EACH (row, ROWS_AHEAD) {
      float patch[PATCH_WIDTH];
      EACH (i, PATCH_WIDTH) patch[i] = unpack_byte(WORD(ahead[row], i / 4), i % 4);
      load_words(ahead[row], input, strip, y + ROWS_AHEAD, sizes);
      add_row(sums, patch, 0, weights, strip.left, true, false, sizes);
      global uchar* to = output + (max(y++, strip.top) * ROW_LENGTH + strip.left);
      EACH (v, WORK_VECTORS) store_bytes(to + v * VECTOR, sums[v]);
      move_up(sums, bias);
    }
  }
}
#endif

// Takes a strip off a work-item's number, and leaves that of its image. `across` strips lie side by side.
INLINE Strip peel_strip(uint* index, const int across, const int width, const int height, const int4 sizes) {
  const int left = peel(index, across) * width, top = peel(index, CEIL_DIV((uint)HEIGHT, height)) * height;
  const Strip strip = {left, top, top + LESSER(height, HEIGHT - top)};
  return strip;
}

// NVIDIA's compiler respects a cap on registers only without a required work-group size.
#if REGISTERS
#define LAUNCH_BOUNDS
#else
#define LAUNCH_BOUNDS __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
#endif

kernel VECTORISED LAUNCH_BOUNDS void filter2d(global const INPUT_TYPE* restrict input,
                                              global const float* restrict weights,
                                              global const float* restrict bias,
                                              global OUTPUT_TYPE* restrict output, float2 bounds,
                                              const int4 sizes) {
  const int interior_left = LEFT_STRIPS * STRIP_WIDTH;
  const int interior_length = GREATER(STRIPS_ACROSS - LEFT_STRIPS - RIGHT_STRIPS, 0) * STRIP_WIDTH;
  const int edge_columns = ROW_LENGTH - interior_length;
  const uint strip_groups = CEIL_DIV(BATCH * CEIL_DIV((uint)HEIGHT, WORK_HEIGHT) * STRIPS_ACROSS, ITEMS);
  const bool for_edges = EDGES_APART && get_group_id(0) >= strip_groups;
  uint index = get_global_id(0) - (for_edges ? strip_groups * ITEMS : 0);
  Strip strip;
  if (for_edges) {
    strip = peel_strip(&index, GREATER(edge_columns, 1), 1, EDGE_HEIGHT, sizes);
    if (strip.left >= interior_left) strip.left += interior_length;
  } else {
    strip = peel_strip(&index, STRIPS_ACROSS, STRIP_WIDTH, WORK_HEIGHT, sizes);
  }
  const bool interior = (uint)(strip.left - interior_left) < interior_length;
  if (index >= BATCH || (EDGES_APART && !interior && !for_edges)) return;
  input += index * HEIGHT * ROW_LENGTH, output += index * HEIGHT * ROW_LENGTH;
  if (LARGEST_OUTPUT) bounds = clamp(bounds, 0.0f, (float)LARGEST_OUTPUT);

  if (for_edges) {
    filter_column(input, weights, *bias, output, bounds, strip, sizes);
    return;
  }
#if ROWS_AHEAD
  if (interior && HEIGHT >= KERNEL_HEIGHT && bounds.x == 0 && bounds.y == LARGEST_OUTPUT) {
    filter_bytes(input, weights, *bias, output, strip, sizes);
    return;
  }
#endif
  if (!interior && !EDGES_APART) {
    filter_strip(input, weights, *bias, output, bounds, strip, false, true, sizes);
  } else if (skips_any_tap(weights)) {
    filter_strip(input, weights, *bias, output, bounds, strip, true, true, sizes);
  } else {
    filter_strip(input, weights, *bias, output, bounds, strip, true, false, sizes);
  }
}
