// A work-item's accumulators: ITEM_PIXELS × WORK_QUADS quads, which the including kernel defines.
//
// With half arithmetic, a short run of products is summed in half, and is then promoted: added to a float
// total. That is not exact enough where a run overflows, where sums are tiny, or where large products cancel,
// as they do under an edge filter on a smooth image. A work-item that finds any of these does its work again
// in float.
//
// HALF_RUN      a run ends once it has this many products
// TERMS         products in a whole sum
// WORK_QUADS    quads of filters that a work-item keeps in registers

#include "quads.h"

#define ITEM_QUADS (ITEM_PIXELS * WORK_QUADS)
// How many times a total's square its products' squares may add up to. The error on noise, where the two are
// equal, is 2.1e-4 · √((HALF_RUN + 3) / 2), so this keeps it under 1.5e-3.
#define MAX_CANCELLATION (100.0f / (HALF_RUN + 3))

typedef struct {
  JOIN(ACCUMULATOR_TYPE, 4) total[ITEM_QUADS];
#if HALF_ARITHMETIC
  half4 run[ITEM_QUADS];
  float4 squares;  // of a sample of the products, which add up to as many as one accumulator has
  int length;
  bool in_half;
#endif
} Accumulators;

// Runs the statement after it, which adds the products: once, and again in float if half was not enough.
#define ACCUMULATE(accumulators)      \
  EACH (attempt, 1 + HALF_ARITHMETIC) \
    if (begin_attempt(accumulators, attempt))

// Notes that each accumulator has got `count` more products, and promotes the run if it is long enough.
INLINE void count_products(Accumulators* accumulators, const int count) {
#if HALF_ARITHMETIC
  if (!accumulators->in_half || (accumulators->length += count) < HALF_RUN) return;
  EACH (i, ITEM_QUADS) accumulators->total[i] += to_floats(accumulators->run[i]), accumulators->run[i] = 0;
  accumulators->length = 0;
#endif
}

// Clears the accumulators, unless they hold a sound result of the attempt before.
INLINE bool begin_attempt(Accumulators* accumulators, const int attempt) {
#if HALF_ARITHMETIC
  if (attempt > 0) {
    count_products(accumulators, HALF_RUN);
    float4 totals = 0;
    EACH (i, ITEM_QUADS) totals = mad(accumulators->total[i], accumulators->total[i], totals);
    const float square = dot(totals, (float4)(0.25f / ITEM_QUADS));
    const bool cancels = !(dot(accumulators->squares, (float4)1) <= MAX_CANCELLATION * square);
    // Among the subnormal halves, each addition may be off by 2⁻²⁵.
    if (!cancels && (square == 0 || (isfinite(square) && square > 0x1p-27f * TERMS))) return false;
  }
  accumulators->in_half = attempt == 0, accumulators->length = 0, accumulators->squares = 0;
  EACH (i, ITEM_QUADS) accumulators->run[i] = 0;
#endif
  EACH (i, ITEM_QUADS) accumulators->total[i] = 0;
  return true;
}

#ifdef QUANTIZED
// Adds to each sum of a quad the dot product of the pixels and its own word of weights.
INLINE void add_dot_products(Accumulators* accumulators, const int i, const uint4 weights,
                             const quad pixels) {
  const int4 sums = accumulators->total[i];
  accumulators->total[i] =
      (int4)(dot_product(pixels, weights.x, sums.x), dot_product(pixels, weights.y, sums.y),
             dot_product(pixels, weights.z, sums.z), dot_product(pixels, weights.w, sums.w));
}

// Multiplies lane by lane. With zeros for the other weights, no word of pixels has to be taken apart.
INLINE void add_product(Accumulators* accumulators, const int i, const quad weights, const quad pixels) {
  add_dot_products(accumulators, i, weights & (uint4)(0xffu, 0xff00u, 0xff0000u, 0xff000000u), pixels);
}
#else
// This is not fma, because a GPU that has no fused multiply-add emulates that slowly.
INLINE void add_product(Accumulators* accumulators, const int i, const quad a, const quad b) {
#if HALF_ARITHMETIC
  if (accumulators->in_half) {
    accumulators->run[i] += a * b;
    return;
  }
#endif
  accumulators->total[i] = mad(to_floats(a), to_floats(b), accumulators->total[i]);
}
#endif

// Takes four products into the sample, where each stands for `share` of one accumulator's.
INLINE void sample_products(Accumulators* accumulators, const quad a, const quad b, const float share) {
#if HALF_ARITHMETIC
  const float4 products = to_floats(a * b);
  if (accumulators->in_half) accumulators->squares = mad(share * products, products, accumulators->squares);
#endif
}

// Adds four channels of each pixel. Their weights start at `column` in the rows from `first` to at most
// `last`.
INLINE void multiply(Accumulators* accumulators, const quad* pixels, SOURCE(IMAGE_WEIGHTS) weights,
                     const int first, const int last, const int column) {
  EACH (q, WORK_QUADS) {
#ifdef QUANTIZED
    const int row = q ? min(first + q, last) : first;
    const uint4 filters = *(global const uint4*)(weights + 4 * (size_t)(row * WEIGHT_COLUMNS + column));
    EACH (p, ITEM_PIXELS) add_dot_products(accumulators, p * WORK_QUADS + q, filters, pixels[p]);
#else
    quad filters[4];
    EACH (c, 4)
      filters[c] = GET(IMAGE_WEIGHTS, weights, WEIGHT_COLUMNS, q ? min(first + q, last) : first, column + c);
    if (q == 0)
      sample_products(accumulators, (quad)(filters[0].x, filters[1].y, filters[2].z, filters[3].w), pixels[0],
                      1);
    EACH (p, ITEM_PIXELS) {
      add_product(accumulators, p * WORK_QUADS + q, filters[0], pixels[p].xxxx);
      add_product(accumulators, p * WORK_QUADS + q, filters[1], pixels[p].yyyy);
      add_product(accumulators, p * WORK_QUADS + q, filters[2], pixels[p].zzzz);
      add_product(accumulators, p * WORK_QUADS + q, filters[3], pixels[p].wwww);
    }
#endif
  }
}
