// The buffers between Winograd's three kernels.
//
//   V  [positions][tile panels][PADDED_DEPTH][PANEL_PIXELS]     the transformed input
//   M  [positions][PADDED_FILTERS][PADDED_TILES]                the products

#include "tensor.h"

#define TILES (BATCH * CEIL_DIV(OUT_HEIGHT, TILE_HEIGHT) * CEIL_DIV(OUT_WIDTH, REUSE * TILE_WIDTH) * REUSE)
#define TILE_PANELS CEIL_DIV(TILES, PANEL_PIXELS)
#define PADDED_TILES (TILE_PANELS * PANEL_PIXELS)

// A transform touches every position at once. SKEW floats between them keep those out of one cache set.
#define V_POSITION (PADDED_DEPTH * PADDED_TILES + SKEW)
#define M_POSITION (PADDED_FILTERS * PADDED_TILES + SKEW)
