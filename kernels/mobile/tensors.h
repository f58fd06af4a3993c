// Loads and stores the caller's tensors a quad at a time, in any layout and any storage of common/storage.h.
//
// The channels are divided into PARTS, one for each group, and each part is padded to whole quads by itself.
// A padding lane is read as zero whatever it holds, and is written as zero.
//
// DEPTHWISE   all channels are one part, in which each is repeated for every filter that reads it

#include "quads.h"
#include "common/storage.h"
#include "common/split_k.h"

typedef JOIN(ACCUMULATOR_TYPE, 4) SumsQuad;

// The quad in the input's padding.
#ifdef QUANTIZED
#define PADDING_QUAD (bias->padding.x)
#else
#define PADDING_QUAD ((quad)(0))
#endif

#define PARTS (DEPTHWISE ? 1 : GROUPS)
#define REPEATS (DEPTHWISE ? GROUP_FILTERS : 1)
#define PART_CHANNELS (CHANNELS * REPEATS / PARTS)
#define PART_FILTERS (FILTERS / PARTS)
#define CHANNEL_QUADS QUADS(PART_CHANNELS)
#define FILTER_QUADS QUADS(PART_FILTERS)

#if NC4HW4
#define INPUT_AT(n, c, y, x) \
  (((((n) * QUADS(CHANNELS) + (uint)(c) / 4) * HEIGHT + (y)) * WIDTH + (x)) * 4 + (c) % 4u)
#define OUTPUT_AT(n, k, y, x) \
  (((((n) * QUADS(FILTERS) + (uint)(k) / 4) * OUT_HEIGHT + (y)) * OUT_WIDTH + (x)) * 4 + (k) % 4u)
#else
#define INPUT_AT INPUT_INDEX
#define OUTPUT_AT OUTPUT_INDEX
#endif
#ifndef INPUT_PADDING_MODE
#define STORED_Y(y) (y)
#define STORED_X(x) (x)
#endif
#define STORED_AT(n, c, y, x) INPUT_AT(n, c, STORED_Y(y), STORED_X(x))

// Whether the quads of parts with `count` channels are aligned vectors in a tensor.
#define ALIGNED(count) (NC4HW4 && PARTS == 1 || (NC4HW4 || NHWC) && (count) % 4 == 0)
#define STORES_QUADS (ALIGNED(PART_FILTERS / OUTPUT_SHUFFLE) && !OUTPUT_IN_PLANES)
#define IS_VALID(q, lane, count) ((count) % 4 == 0 || (lane) < (count) % 4 || 4 * (q) + (lane) < (count))

INLINE quad load_quad(global const element* input, const int n, const int part, const int q, const int y,
                      const int x, const int4 sizes) {
  const int first = part * PART_CHANNELS + 4 * q;
#ifdef QUANTIZED  // The weights of padding lanes are zeros, so those may hold anything.
  if (ALIGNED(PART_CHANNELS) && REPEATS == 1) return FLIPPED(READ_QUAD(0, input + INPUT_AT(n, first, y, x)));
  uint word = 0;
  EACH (i, 4)
    if (IS_VALID(q, i, PART_CHANNELS))
      word |= (uint)(uchar)input[INPUT_AT(n, (first + i) / REPEATS, y, x)] << 8 * i;
  return FLIPPED(word);
#elif ALIGNED(PART_CHANNELS) && REPEATS == 1 && !defined(INPUT_IN_PLANES) && !defined(INPUT_WIDENED)
  quad lanes = READ_QUAD(HALF, input + INPUT_AT(n, first, y, x));
  if (!IS_VALID(q, 1, PART_CHANNELS)) lanes.y = 0;
  if (!IS_VALID(q, 2, PART_CHANNELS)) lanes.z = 0;
  if (!IS_VALID(q, 3, PART_CHANNELS)) lanes.w = 0;
  return lanes;
#else
  float lanes[4];
  EACH (i, 4)
    lanes[i] =
        IS_VALID(q, i, PART_CHANNELS) ? read_input(input, INPUT_AT(n, (first + i) / REPEATS, y, x)) : 0;
  return to_quad((float4)(lanes[0], lanes[1], lanes[2], lanes[3]));
#endif
}

// Stores `width` adjacent sums, as partial sums of split-K or through one pass of the epilogue.
INLINE void store_lanes(const int pass, float* held, const ACCUMULATOR_TYPE* sums, const int split,
                        const int filter, const int index, const int width, RESULT_PARAMETERS,
                        const int4 sizes) {
#if SPLIT_K > 1
  STORE_ALIGNED_AS(ACCUMULATOR_TYPE, global, partials + (split * OUTPUT_ELEMENTS + index), sums, width)
#else
  float biased[4];
  EACH (i, width) biased[i] = EPILOGUE_WITH_BIAS(sums[i], bias, filter + i);
  epilogue_pass(pass, held, biased, index, width, OUTPUT_ARGUMENTS);
#endif
}

// The same for the q-th quad of filters in a part, which may lie past the output's edge.
INLINE void store_quad(const int pass, float* held, const SumsQuad sums, const int split, const int n,
                       const int part, const int q, const int y, const int x, RESULT_PARAMETERS,
                       const int4 sizes) {
  if (q >= FILTER_QUADS || y >= OUT_HEIGHT || x >= OUT_WIDTH) return;
  const int first = part * PART_FILTERS + 4 * q;
  const ACCUMULATOR_TYPE lanes[4] = {sums.x, sums.y, sums.z, sums.w};
  if (STORES_QUADS && IS_VALID(q, 3, PART_FILTERS)) {
    store_lanes(pass, held, lanes, split, first, OUTPUT_AT(n, first, y, x), 4, RESULT_ARGUMENTS, sizes);
    return;
  }
  EACH (i, 4) {
    if (!IS_VALID(q, i, PART_FILTERS)) continue;
    store_lanes(pass, held + i, lanes + i, split, first + i, OUTPUT_AT(n, first + i, y, x), 1,
                RESULT_ARGUMENTS, sizes);
  }
#if NC4HW4 && !(SPLIT_K > 1)
  const float zero = 0;
  if (pass == EPILOGUE_STORE && part == PARTS - 1 && q == FILTER_QUADS - 1)
    for (int k = FILTERS; k % 4; ++k) store_aligned(output + OUTPUT_AT(n, k, y, x), &zero, 1);
#endif
}
