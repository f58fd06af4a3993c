// Turns a layer's requantization into the gains of an int8 block, and the values at which its sums start,
// with a work-item for each filter. See quantized.h.
//
// `layer` has the filters, the weights of each, whether it is the projection, and whether the next layer is.
// `next` is that layer's requantization. The last layer gives its own, and its `constants` are not read.

#include "common/quantization.h"
#include "quantized.h"

// The most of its bias that a sum starts with. Its products may add as much again, and it stays exact.
#define LARGEST_START (1L << 23)

// The byte from which a layer's pixels count. It is odd where the zero point is, which keeps ties as they
// were.
INLINE int centre_of(global const Requantization* q, const bool is_projection) {
  const element zero_point = q->padding.x;
  return is_projection ? INPUT_LEAST + 128 + (zero_point & 1) : zero_point;
}

// The nearest pixel, twice.
INLINE uint as_pixels(const float steps) { return ((uint)rint(fabs(steps)) | (steps < 0) << 15) * 0x10001u; }

kernel void matrix_block_gains(global const char* weights, global const Requantization* q,
                               global const Requantization* next, global GainsHeader* header,
                               global float* starts, const int4 layer, const float2 constants,
                               const int is_last) {
  const int filter = get_global_id(0), filters = layer.x, length = layer.y;
  if (filter >= filters) return;
  int total = 0;
  for (int k = 0; k < length; ++k) total += weights[filter * length + k];
  const int zero_point = centre_of(q, false);
  const int bias = FILTER_INTEGERS(q)[filter] + (uint)(zero_point * total);  // The offset may have wrapped.
  const long offset = bias + (long)(centre_of(q, layer.z) - zero_point) * total;

  // The last layer adds the rest exactly, since a float holds it once its low bits are gone. The others save
  // that addition: they have a rest only where the sum cannot cancel it, and so it can join the shift.
  const long start = is_last ? offset & 0xff : clamp(offset, -LARGEST_START, LARGEST_START);
  const float rest = offset - start, origin = centre_of(next, layer.w) - q->odd;
  const float factor = FILTER_FACTORS(q, filters)[filter], shift = FILTER_SHIFTS(q, filters)[filter];
  global PairGains* pair = (global PairGains*)(header + 1) + filter / 2;
  starts[filter] = start * UNIT;
  pair->factors[filter % 2] = factor;
  pair->shifts[filter % 2] = is_last ? shift : fma(rest, factor, shift - origin) * UNIT;
  pair->offsets[filter % 2] = rest;
  if (filter > 0) return;

  const float2 bounds = byte_bounds(INPUT_LEAST, true, q, constants) - origin;
  header->requantization = *q;
  header->low = as_pixels(bounds.x), header->high = as_pixels(bounds.y);
}
