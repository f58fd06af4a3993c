// The matrices between the kernels of mobile Winograd. A strided layer's phases count as more quads of
// channels.
//
//   U  [positions][filter quads] × [K_QUADS][4 channels]
//   V  [positions][K_QUADS] × [tiles]
//   M  [positions][filter quads][tiles]                        always floats in a buffer
//
// IMAGE_WEIGHTS, IMAGE_INPUT   U, or V, is an image

#define REUSE 1
#define DIRECT_SUM float4

#include "winograd/tiles.h"

#define TILES (BATCH * CEIL_DIV(OUT_HEIGHT, TILE_HEIGHT) * CEIL_DIV(OUT_WIDTH, TILE_WIDTH))
#define K_QUADS (WEIGHT_COLUMNS / 4)

// Lane i of a tile's quads is the array `lanes[i]`.
#define QUAD_AT(lanes, index) (float4)(lanes[0][index], lanes[1][index], lanes[2][index], lanes[3][index])
#define SET_QUAD(lanes, index, value) \
  lanes[0][index] = value.x, lanes[1][index] = value.y, lanes[2][index] = value.z, lanes[3][index] = value.w
