// Packs both layers' weights as mlp_layout.h lays them out, with a work-item for each wide channel and each
// channel or filter.

#include "mlp_layout.h"

kernel void matrix_mlp_pack(global const ushort* restrict expand, global const element* restrict expand_bias,
                            global const ushort* restrict project, global const element* restrict bias,
                            global Stage* restrict stages) {
  uint index = get_global_id(0);
  const int place = peel(&index, WIDE_CHANNELS), own = place % CHUNK,
            wide = filter_at(place / 8, place % 8, WIDE_RUN);
  global Stage* stage = stages + place / CHUNK;
  if (index < CHANNELS)
    ((global ushort*)&stage->expand[index / 8][own])[index % 8] = expand[wide * CHANNELS + index];
  if (index == 0) pack_bias(stage->bias[own / 8], own % 8, READ(expand_bias, wide));
  if (index >= FILTERS) return;
  const int filter = filter_at(index / 8, index % 8, 4);
  ((global ushort*)&stage->project[own / 8][index])[own % 8] = project[filter * WIDE_CHANNELS + wide];
  if (wide == 0) pack_bias((global float4*)(stages + CHUNKS) + index / 8 * 4, index % 8, READ(bias, filter));
}
