// Sums a tile over its pixels, and multiplies the sums with the first layer's weights. See gate.h.
//
//   weights   [CHANNELS][HIDDEN]
//
// SCALE   what makes a mean of a sum

#include "gate.h"

#define OPERAND(number, type) global const type* restrict input,
kernel void squeeze(OPERAND_TYPES global const float* restrict weights,
                    TABLE_PARAMETER global float* restrict partials) {
#undef OPERAND
  local float row_sums[ITEMS * LANES], means[TILE_CHANNELS], shares[ITEMS];
  const int item = get_local_id(0);
  const Tile tile = own_tile(TABLE);
  // The weights are loaded first, so that other work hides the wait.
  float own_weights[STEPS(TILE_CHANNELS, HIDDEN)];
  EACH (step, STEPS(TILE_CHANNELS, HIDDEN))
    own_weights[step] = element_at(weights + tile.first_channel * HIDDEN, step, TILE_CHANNELS, HIDDEN,
                                   CHANNELS - tile.first_channel, HIDDEN, HIDDEN);

  float sums[LANES];
  EACH (lane, LANES) sums[lane] = 0;
  ROLLED for (int first = tile.first_pixel; first < tile.end_pixel; first += BATCH * ROWS) {
    float values[BATCH][LANES];
    EACH (i, BATCH) {
      const Place place = place_in(&tile, first + i * ROWS);
#define OPERAND(number, type) load_##type(values[i], input, 1, &place);
      OPERAND_TYPES
    }
    EACH (i, BATCH)
      EACH (lane, LANES) sums[lane] += first + i * ROWS < tile.end_pixel ? values[i][lane] : 0;
  }
  EACH (lane, LANES) row_sums[item * LANES + lane] = sums[lane];
  barrier(CLK_LOCAL_MEM_FENCE);

  if (item < TILE_CHANNELS) {
    float sum = 0;
    for (int row = 0; row < ROWS; ++row) sum += row_sums[row * TILE_CHANNELS + item];
    means[item] = sum * SCALE;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const float partial = product(means, own_weights, shares, TILE_CHANNELS, HIDDEN);
  if (item < HIDDEN) partials[get_group_id(0) * HIDDEN + item] = partial;
}
