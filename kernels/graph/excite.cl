// Finishes the first layer, computes the second for a tile's channels, and evaluates an elementwise
// expression of those gates and the operands. See gate.h.
//
//   weights   [HIDDEN][CHANNELS], of the second layer
//
// PARTIALS                              the partial results of an image
// FIRST_ACTIVATION, SECOND_ACTIVATION   the bodies of functions of x
// EXPRESSION                            the body of a function of x[OPERANDS] and the gate

#include "gate.h"

// clang-format off
INLINE float first_activation(const float x, global const int* table) { FIRST_ACTIVATION }
INLINE float second_activation(const float x, global const int* table) { SECOND_ACTIVATION }
INLINE float expression(const float* x, const float gate, global const int* table) { EXPRESSION }
// clang-format on

#define OPERAND(number, type) global const type* restrict operand##number,
kernel void excite(OPERAND_TYPES global const float* restrict partials,
                   global const float* restrict first_biases, global const float* restrict weights,
                   global const float* restrict biases, TABLE_PARAMETER global RESULT* restrict output) {
#undef OPERAND
  local float hidden[HIDDEN], gates[TILE_CHANNELS], shares[ITEMS];
  const uint item = get_local_id(0);
  const Tile tile = own_tile(TABLE);
  float own_weights[STEPS(HIDDEN, TILE_CHANNELS)];
  EACH (step, STEPS(HIDDEN, TILE_CHANNELS))
    own_weights[step] = element_at(weights + tile.first_channel, step, HIDDEN, TILE_CHANNELS, HIDDEN,
                                   CHANNELS - tile.first_channel, CHANNELS);
  const float first_bias = first_biases[item % HIDDEN];
  const float second_bias = biases[min(tile.first_channel + (int)item % TILE_CHANNELS, CHANNELS - 1)];

  float share = 0;
#pragma unroll 8
  for (int step = 0; step < STEPS(PARTIALS, HIDDEN); ++step)
    share += element_at(partials + tile.image * PARTIALS * HIDDEN, step, PARTIALS, HIDDEN, PARTIALS, HIDDEN,
                        HIDDEN);
  const float first_sum = total_of(share, shares, HIDDEN);
  if (item < HIDDEN) hidden[item] = first_activation(first_sum + first_bias, TABLE);
  barrier(CLK_LOCAL_MEM_FENCE);

  const float second_sum = product(hidden, own_weights, shares, HIDDEN, TILE_CHANNELS);
  if (item < TILE_CHANNELS) gates[item] = second_activation(second_sum + second_bias, TABLE);
  barrier(CLK_LOCAL_MEM_FENCE);

  float own_gates[LANES];
  EACH (lane, LANES) own_gates[lane] = gates[item % COLUMNS * LANES + lane];
  ROLLED for (int first = tile.first_pixel; first < tile.end_pixel; first += BATCH * ROWS) {
    float results[BATCH][LANES];
    EACH (i, BATCH) {
      const Place place = place_in(&tile, first + i * ROWS);
      float loaded[OPERANDS + 1][LANES], x[OPERANDS + 1];
#define OPERAND(number, type) load_##type(loaded[number], operand##number, number + 1, &place);
      OPERAND_TYPES
      EACH (lane, LANES) {
        EACH (operand, OPERANDS) x[operand] = loaded[operand][lane];
        results[i][lane] = expression(x, own_gates[lane], TABLE);
      }
    }
    EACH (i, BATCH) {
      const Place place = place_in(&tile, first + i * ROWS);
      if (first + i * ROWS < tile.end_pixel) JOIN(store_, RESULT)(output, results[i], &place);
    }
  }
}
