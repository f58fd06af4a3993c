// Vectors of a pixel's channels or of a row's pixels: their loads, and their stores through the epilogue.
// Where the elements are not adjacent in memory, they move one by one.

#include "exponential.h"
#include "tensor.h"
#include "words.h"

// The epilogue's arithmetic is as valid for vectors, and a CPU's compiler does not join scalar lanes by
// itself.
#define EPILOGUE_VALUE floatv
#define EPILOGUE_EXP(x) power_of_two(x, M_LOG2E_F)
#define EPILOGUE_EXP2(x) power_of_two(x, 1)
#include "common/epilogue_values.h"

// A work-group is one work-item, which a core runs from start to end.
#define CPU_KERNEL kernel VECTORISED __attribute__((reqd_work_group_size(1, 1, 1))) void

#ifdef QUANTIZED  // As in common/bytes.h, floats move to and from the output's type.
#define LOAD_LANES(n, from) JOIN(convert_float, n)(JOIN(vload, n)(0, from))
#define STORE_LANES(n, to, vector) JOIN(vstore, n)(TO_OUTPUT(n, vector), 0, to)
#elif defined BFLOAT16_TENSORS
#define LOAD_LANES(n, from) FROM_BFLOAT(n, JOIN(vload, n)(0, from))
#define STORE_LANES(n, to, vector) JOIN(vstore, n)(TO_BFLOAT(n, vector), 0, to)
#elif HALF
#define LOAD_LANES(n, from) JOIN(vload_half, n)(0, from)
#define STORE_LANES(n, to, vector) JOIN(vstore_half, n)(vector, 0, to)
#else
#define LOAD_LANES(n, from) JOIN(vload, n)(0, from)
#define STORE_LANES(n, to, vector) JOIN(vstore, n)(vector, 0, to)
#endif
#define LOAD_VECTOR(from) LOAD_LANES(VECTOR, from)

// The lanes in use of the vector that starts at `first` of `total` elements. Spelled so, the compiler knows
// which pieces a partial vector has.
#define LANES_AT(first, total) \
  ((total) % VECTOR == 0 || (first) + VECTOR <= (total) ? VECTOR : (total) % VECTOR)

typedef union {
  floatv vector;
  float lane[VECTOR];
} Lanes;

// load_part`n` and store_part`n` move the first `count` % n lanes of a vector, in a piece for each bit.
INLINE float2 load_part2(global const EPILOGUE_OUTPUT_TYPE* from, const int count) {
  return (float2)(count & 1 ? READ(from, 0) : 0, 0);
}

INLINE void store_part2(global EPILOGUE_OUTPUT_TYPE* to, const float2 values, const int count) {
  const float first = values.x;
  if (count & 1) store_aligned(to, &first, 1);
}

#define DEFINE_PARTS(n, piece)                                                                         \
  INLINE float##n load_part##n(global const EPILOGUE_OUTPUT_TYPE* from, const int count) {             \
    const float##piece rest = load_part##piece(from + (count & piece), count), zeros = 0;              \
    return count & piece ? (float##n)(LOAD_LANES(piece, from), rest) : (float##n)(rest, zeros);        \
  }                                                                                                    \
  INLINE void store_part##n(global EPILOGUE_OUTPUT_TYPE* to, const float##n values, const int count) { \
    if (count & piece) STORE_LANES(piece, to, values.lo);                                              \
    store_part##piece(to + (count & piece), count & piece ? values.hi : values.lo, count);             \
  }
DEFINE_PARTS(4, 2)
DEFINE_PARTS(8, 4)
DEFINE_PARTS(16, 8)

// `count` elements that lie `step` apart, and then zeros. There is at least one.
INLINE floatv load_lanes(global const EPILOGUE_OUTPUT_TYPE* from, const int step, const int count) {
  if (step == 1) return count >= VECTOR ? LOAD_VECTOR(from) : JOIN(load_part, VECTOR)(from, count);
  Lanes lanes = {0};
  ROLLED for (int i = 0; i < LESSER(count, VECTOR); ++i) lanes.lane[i] = READ(from, i * step);
  return lanes.vector;
}

// The bias of `count` adjacent filters among a layer's `filters`, and its addition to their sums. Sums that
// start from BIASES_AHEAD need only `with_other_biases`. load_channels gives `count` adjacent channels of the
// input, each in a word of its own.
#ifdef QUANTIZED
typedef struct {
  wordv offsets;
  floatv factors, shifts;
} Biases;

INLINE Biases load_biases_among(EPILOGUE_BIAS_PARAMETER, const int filters, const int filter,
                                const int count) {
  const Biases biases = {JOIN(vload, VECTOR)(0, FILTER_INTEGERS(bias) + filter),
                         JOIN(vload, VECTOR)(0, FILTER_FACTORS(bias, filters) + filter),
                         JOIN(vload, VECTOR)(0, FILTER_SHIFTS(bias, filters) + filter)};
  return biases;
}

#define BIASES_AHEAD(biases) (biases).offsets

INLINE floatv with_other_biases(const wordv sums, const Biases biases) {
  return JOIN(convert_float, VECTOR)(sums) * biases.factors + biases.shifts;
}

INLINE wordv load_channels(global const element* from, const int count) {
  if (count >= VECTOR) return LOAD_PIXELS(int, VECTOR, from);
  element lanes[VECTOR] = {0};
  ROLLED for (int i = 0; i < count; ++i) lanes[i] = from[i];
  return LOAD_PIXELS(int, VECTOR, lanes);
}
#else
#define load_channels(from, count) load_lanes(from, 1, count)
#if EPILOGUE_GAINS
typedef struct {
  floatv shifts, gains;
} Biases;
#define load_biases_among(bias, filters, filter, count) \
  ((Biases){load_lanes((bias) + (filter), 1, count), load_lanes((bias) + (filters) + (filter), 1, count)})
#define BIASES_AHEAD(biases) (biases).shifts
#define with_other_biases(sums, biases) ((sums) * (biases).gains)
#else
typedef floatv Biases;
#define load_biases_among(bias, filters, filter, count) load_lanes((bias) + (filter), 1, count)
#define BIASES_AHEAD(biases) (biases)
#define with_other_biases(sums, biases) (sums)
#endif
#endif
#define load_biases(bias, filter, count) load_biases_among(bias, FILTERS, filter, count)
#define with_biases(sums, biases) with_other_biases((sums) + BIASES_AHEAD(biases), biases)

// Adds a row of the kernel that lies in the padding to a depthwise layer's sums. Only in int8 is it not zero.
INLINE void add_padding(wordv* sums, const int pixels, global const wordv* taps, const wordv padding) {
#ifdef QUANTIZED
  wordv total = 0;
  EACH (s, KERNEL_WIDTH) total = multiply_add(padding, taps[s], total);
  EACH (i, pixels) sums[i] += total;
#endif
}

// The epilogue for `count` outputs that lie `step` apart, from `index` on. The sums include their bias.
INLINE void finish_lanes(const floatv sums, const long index, const int step, const int count,
                         OUTPUT_PARAMETERS) {
#if EPILOGUE_RESIDUAL
  const floatv values =
      epilogue_output(sums, load_lanes(residual + index, step, count), bias, epilogue_constants);
#else
  const floatv values = epilogue_output(sums, (floatv)0, bias, epilogue_constants);
#endif
  if (step == 1 && count >= VECTOR) {
    STORE_LANES(VECTOR, output + index, values);
  } else if (step == 1) {
    JOIN(store_part, VECTOR)(output + index, values, count);
  } else {
    const Lanes lanes = {values};
    ROLLED for (int i = 0; i < LESSER(count, VECTOR); ++i)
        store_aligned(output + index + i * step, lanes.lane + i, 1);
  }
}

INLINE void finish_channels(const floatv sums, const long index, const int count, OUTPUT_PARAMETERS,
                            const int4 sizes) {
  finish_lanes(sums, index, OUTPUT_INDEX(0, 1, 0, 0), count, OUTPUT_ARGUMENTS);
}
