// Winograd convolution turns each tile of outputs into one multiplication at each of its positions. Summed
// over the channels, that is one GEMM for each position:
//
//     input patch       V = Bᵀ d B        M = Σ U ⊙ V           y = Aᵀ M A
//     . . . .           v v v v           m m m m
//     . . . .    ─►     v v v v    ─►     m m m m      ─►       y y     TILE_HEIGHT
//     . . . .           v v v v           m m m m               y y         × TILE_WIDTH
//     . . . .           v v v v           m m m m
//                 POINTS_Y × POINTS_X positions        U = G g Gᵀ is prepared from the weights
//
// The generated functions input_x, input_y, weights_x, weights_y, output_x and output_y apply the 1-D
// transforms.
//
// A strided layer is split into phases. The pixels and taps at offset (y, x) from the stride's grid form an
// unstrided convolution with a smaller kernel. The GEMMs' K runs over [channels][phases].

#include "base.h"

#define TAPS_Y CEIL_DIV(KERNEL_HEIGHT, STRIDE_Y)
#define TAPS_X CEIL_DIV(KERNEL_WIDTH, STRIDE_X)
#define POINTS_Y (TILE_HEIGHT + TAPS_Y - 1)
#define POINTS_X (TILE_WIDTH + TAPS_X - 1)
#define POSITIONS (POINTS_Y * POINTS_X)

typedef struct {
  int x, y, channel;  // a channel of CHANNELS or more is padding
} Phase;

INLINE Phase phase_of(uint k) {
  Phase phase;
  phase.x = peel(&k, LESSER(STRIDE_X, KERNEL_WIDTH));
  phase.y = peel(&k, LESSER(STRIDE_Y, KERNEL_HEIGHT));
  phase.channel = k;
  return phase;
}

// The tap at (y, x) of a phase's kernel, or zero past the last filter, channel, row or column.
INLINE float weight_at(global const element* weights, const int filter, const Phase phase, const int y,
                       const int x) {
  const int r = y * STRIDE_Y + phase.y, s = x * STRIDE_X + phase.x;
  if (filter >= FILTERS || phase.channel >= CHANNELS || r >= KERNEL_HEIGHT || s >= KERNEL_WIDTH) return 0;
  return READ(weights, ((filter * CHANNELS + phase.channel) * KERNEL_HEIGHT + r) * KERNEL_WIDTH + s);
}
