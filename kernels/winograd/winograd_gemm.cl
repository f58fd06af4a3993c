// Batched GEMM M[t] = U[t]ᵀ V[t], one for each Winograd position t, through local memory.
//
//   U  [positions][filter tiles][PADDED_K][TILE_FILTERS]        V and M: see workspace.h
//
// See gemm/register_tile.h and gemm/main_loop.h for the parameters.

#include "gemm/register_tile.h"
#include "workspace.h"

#define ITEMS (SLICED_K * TILE_ITEMS)
#define TILE_K (SLICED_K * UNROLL)
#define PIXELS_FLOATS (TILE_K * TILE_PIXELS)

#include "gemm/panel_copy.h"

typedef struct {
  global const float* panel;
} PixelIterator;

typedef struct {
  float4 registers[PANEL_LOADS(PIXELS_FLOATS)];
} Prefetched;

INLINE void load_pixels(Prefetched* prefetched, const PixelIterator* iterator, const int step,
                        const int4 sizes) {
  LOAD_PANEL(prefetched->registers, iterator->panel + step * PIXELS_FLOATS, PIXELS_FLOATS);
}

INLINE void store_pixels(local float* tile, const Prefetched* prefetched) {
  STORE_PANEL(tile, prefetched->registers, PIXELS_FLOATS, TILE_PIXELS, 0);
}

#include "gemm/main_loop.h"

kernel VECTORISED __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void winograd_gemm(
    global const float* restrict u, global const float* restrict v, global float* restrict m,
    SLICES_PARAMETER const int4 sizes) {
  LOCAL_MEMORY(memory);

  // Filter tiles change fastest, so that the work-groups which read the same panel of V run together.
  uint block = get_group_id(0);
  const int first_filter = peel(&block, PADDED_FILTERS / TILE_FILTERS) * TILE_FILTERS;
  const int first_tile = peel(&block, TILE_PANELS) * TILE_PIXELS, position = block;

  Accumulators accumulators;
  const ThreadCoordinate thread = thread_coordinate((uint)get_local_id(0) % TILE_ITEMS);
  const PixelIterator iterator = {v + (position * V_POSITION + first_tile * PADDED_K)};
  if (main_loop(&accumulators, thread, u + (position * U_POSITION + first_filter * PADDED_K), &iterator,
                memory, sizes)) {
    store_accumulators(&accumulators, thread,
                       m + (position * M_POSITION + first_filter * PADDED_TILES + first_tile), PADDED_TILES);
  }
}
