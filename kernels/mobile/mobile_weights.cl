// Packs the weights in quads of filters, with zeros past each part's last filter and channel.
//
//   packed  [parts][filter quads] × [channel quads][taps][4 channels]
//           [filter quads] × [taps]                                     if DEPTHWISE
//
// For dot products, each block of four quads is transposed: a quad is then four channels of one filter.

#include "quads.h"

#define PARTS (DEPTHWISE ? 1 : GROUPS)
#define PART_FILTERS (FILTERS / PARTS)
#define TAPS (KERNEL_HEIGHT * KERNEL_WIDTH)

#ifdef QUANTIZED
#define TRANSPOSED_BLOCKS !DEPTHWISE
typedef char Weight, Lane;
#define QUAD_OF(lanes) as_uint(vload4(0, lanes))
#else
#define TRANSPOSED_BLOCKS 0
typedef element Weight;
typedef float Lane;
#define QUAD_OF(lanes) (float4)(lanes[0], lanes[1], lanes[2], lanes[3])
#endif

kernel void mobile_weights(global const Weight* restrict weights, TARGET(IMAGE_WEIGHTS) packed) {
  uint index = get_global_id(0);
  const int column = peel(&index, WEIGHT_COLUMNS), row = index;
  const int first = 4 * peel(&index, QUADS(PART_FILTERS)), part = index;
  if (part >= PARTS) return;

  const int tap = DEPTHWISE ? column : column / 4 % TAPS;
  Lane lanes[4];
  EACH (i, 4) {
    const int filter = first + (TRANSPOSED_BLOCKS ? column % 4 : i);
    const int channel = DEPTHWISE ? 0 : column / (4 * TAPS) * 4 + (TRANSPOSED_BLOCKS ? i : column % 4);
    const bool valid = filter < PART_FILTERS && channel < CHANNELS / GROUPS;
    lanes[i] =
        valid ? READ(weights, ((part * PART_FILTERS + filter) * (CHANNELS / GROUPS) + channel) * TAPS + tap)
              : 0;
  }
  PUT(IMAGE_WEIGHTS, packed, WEIGHT_COLUMNS, row, column, QUAD_OF(lanes));
}
