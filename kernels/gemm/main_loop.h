// The double-buffered main loop of a GEMM. While one step along K is multiplied out of local memory, the next
// is on its way into registers. With two buffers, a step needs only one barrier.
//
//   local  [2 buffers] { weights [TILE_K][TILE_FILTERS], pixels [TILE_K][PIXELS_PITCH] }
//
// SLICED_K         the work-group is this many slices of TILE_ITEMS work-items. Each slice takes UNROLL of a
//                  step's TILE_K, and at the end their accumulators are added in a fixed order.
// PREFETCH_EARLY   issue a step's loads at the end of the previous iteration. Compilers otherwise move them
//                  down among the multiplications, which frees registers but hides less latency.
// BUFFER_FLOATS, LOCAL_FLOATS   the size of one buffer, and of all local memory
//
// Before it includes this, a kernel includes register_tile.h and defines
//   K_STEPS                     the number of steps
//   PixelIterator, Prefetched   where a work-item's pixels come from, and the registers that hold them
//   load_pixels, store_pixels   which move a step's pixels into those registers, and on to local memory

#include "panel_copy.h"

#define WEIGHTS_FLOATS (TILE_K * TILE_FILTERS)
#define LOCAL_MEMORY(name) local float name[LOCAL_FLOATS] __attribute__((aligned(64)))

// Adds every slice's accumulators to the first one's, and says whether this work-item is in that first slice.
INLINE bool reduce_slices(Accumulators* accumulators, local float* memory) {
#if SLICED_K > 1
  const int slice = (uint)get_local_id(0) / TILE_ITEMS;
  local floatv* partial = (local floatv*)memory + (uint)get_local_id(0) % TILE_ITEMS;
#define PARTIAL(slice, i, v) partial[((((slice) - 1) * WORK_FILTERS + (i)) * WORK_VECTORS + (v)) * TILE_ITEMS]
  if (slice > 0)
    EACH (i, WORK_FILTERS)
      EACH (v, WORK_VECTORS) PARTIAL(slice, i, v) = accumulators->at[i][v];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (slice > 0) return false;
  for (int other = 1; other < SLICED_K; ++other) {
    EACH (i, WORK_FILTERS)
      EACH (v, WORK_VECTORS) accumulators->at[i][v] = add_sums(accumulators->at[i][v], PARTIAL(other, i, v));
  }
#endif
  return true;
}

// Multiplies a packed panel of weights by the iterator's pixels. True in the work-items that hold the result.
INLINE bool main_loop(Accumulators* accumulators, const ThreadCoordinate thread, global const float* weights,
                      const PixelIterator* iterator, local float* memory, const int4 sizes) {
  const int first_row = SLICED_K > 1 ? (uint)get_local_id(0) / TILE_ITEMS * UNROLL : 0;
  float4 next_weights[PANEL_LOADS(WEIGHTS_FLOATS)];
  Prefetched next_pixels;
  clear(accumulators);

#define LOAD_STEP(step)                                                         \
  if ((step) < K_STEPS) {                                                       \
    LOAD_PANEL(next_weights, weights + (step) * WEIGHTS_FLOATS, WEIGHTS_FLOATS) \
    load_pixels(&next_pixels, iterator, step, sizes);                           \
  }
#define STORE_STEP(step)                                              \
  if ((step) < K_STEPS) {                                             \
    local float* empty = memory + ((step) & 1) * BUFFER_FLOATS;       \
    STORE_PANEL(empty, next_weights, WEIGHTS_FLOATS, TILE_FILTERS, 0) \
    store_pixels(empty + WEIGHTS_FLOATS, &next_pixels);               \
  }

  LOAD_STEP(0)
  STORE_STEP(0)
  if (PREFETCH_EARLY) LOAD_STEP(1)
  barrier(CLK_LOCAL_MEM_FENCE);

  ROLLED for (int step = 0; step < K_STEPS; ++step) {
    if (!PREFETCH_EARLY) LOAD_STEP(step + 1)
    local const float* full = memory + (step & 1) * BUFFER_FLOATS;
    multiply(accumulators, thread, full + first_row * TILE_FILTERS, TILE_FILTERS,
             full + WEIGHTS_FLOATS + first_row * PIXELS_PITCH, PIXELS_PITCH);
    STORE_STEP(step + 1)
    if (PREFETCH_EARLY) LOAD_STEP(step + 2)
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return reduce_slices(accumulators, memory);
}
