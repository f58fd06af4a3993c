// What the Winograd kernels share. Each turns TILE_HEIGHT × TILE_WIDTH outputs into one product at each of
// POINTS_Y × POINTS_X positions. The generated functions input_x, input_y, weights_x, weights_y, output_x
// and output_y apply the 1-D transforms.
//
// A strided layer is split into phases. The pixels and taps at offset (y, x) from the stride's grid form
// an unstrided convolution with a smaller kernel, and each such phase counts as one more channel.

#include "base.h"

#define TAPS_Y CEIL_DIV(KERNEL_HEIGHT, STRIDE_Y)
#define TAPS_X CEIL_DIV(KERNEL_WIDTH, STRIDE_X)
#define POINTS_Y (TILE_HEIGHT + TAPS_Y - 1)
#define POINTS_X (TILE_WIDTH + TAPS_X - 1)
#define POSITIONS (POINTS_Y * POINTS_X)

typedef struct {
  int x, y, channel;  // a channel of CHANNELS or more is padding
} Phase;

INLINE Phase phase_of(uint depth) {
  Phase phase;
  phase.x = peel(&depth, LESSER(STRIDE_X, KERNEL_WIDTH));
  phase.y = peel(&depth, LESSER(STRIDE_Y, KERNEL_HEIGHT));
  phase.channel = depth;
  return phase;
}
