// How a consumer stores its accumulators. They pass through a staging buffer in local memory, in subtiles of
// 64 filters × SUBTILE_N pixels. That turns the instruction's fragments into wide stores along whichever is
// adjacent in the target.
//
//   staging  [LINES][LINE_BYTES]     a line is one pixel's filters if CHANNELS_LAST, or one filter's pixels
//
// Without a residual, the activation is applied on the way in. With one, the whole epilogue runs on the way
// out, where the residual can be loaded as widely as the output is stored. A quantised layer's sums are
// wider than its outputs, so there the residual passes through the buffer first, to meet them on the way in.
//
// FINISHED         the results are outputs, and not partial sums or Winograd's M
// RESIDUAL_AHEAD   subtiles of the residual that there are registers for during the main loop

#include "epilogue.h"

#define HAS_RESIDUAL (FINISHED && EPILOGUE_RESIDUAL)
#define LINES (CHANNELS_LAST ? SUBTILE_N : 64)
#define STORE_ELEMENTS (STORE_BYTES / TARGET_BYTES)
#define LINE_STORES ((CHANNELS_LAST ? 64 : SUBTILE_N) / STORE_ELEMENTS)
#define LINES_AT_ONCE (WARPGROUP / LINE_STORES)
#define THREAD_STORES (LINES / LINES_AT_ONCE)
#define SUBTILES_N CEIL_DIV(MAX_MMA_N, SUBTILE_N)
#define SUBTILES (REPEATS_M * SUBTILES_N)
#define PASS_FILTERS (64 / THREAD_STORES)
#ifdef PHASES_ALONG_ROWS  // those of a transposed convolution in NCHW: see transposed/in_place.h
#define PIXEL_STORES (PHASES_X / STORE_ELEMENTS % 2 == 0 ? 2 : 1)
#elif defined(OUTPUT_SCATTERED)  // see common/storage.h
#define PIXEL_STORES 1
#endif

#include "target.h"

// The results that one consumer has in a work tile.
typedef struct {
  int gemm, first_filter, tile;
} OutputTile;

typedef struct {
  Stored at[SUBTILES][THREAD_STORES];
} Residual;

#ifdef QUANTIZED
#include "store_quantized.h"
#define STAGES_RESIDUAL HAS_RESIDUAL
#else
#define STAGES_RESIDUAL 0
#include "stage_pair.h"
#include "finish_stored.h"

typedef EpilogueConstants Finishing;

INLINE void stage_single(local Vector* staging, const int line, const int along, float value,
                         const EpilogueConstants constants) {
  local Target* to = (local Target*)((local char*)staging + line * LINE_BYTES) + along;
  if (FINISHED && !HAS_RESIDUAL) value = epilogue_activate(value, constants);
  if (TARGET_BYTES == 2) *to = pack_pair((float2)value);
  if (TARGET_BYTES == 4) *to = value;
}
#endif

// Writes a thread's accumulators of one subtile to the staging buffer. They go in pairs, unless a lane has a
// single column and pixels are adjacent in the target.
INLINE void stage_subtile(local Vector* staging, const Sum* sums, const int subtile,
                          const Finishing finishing) {
  const Sum* own = sums + subtile * SUBTILE_N / 2;
  EACH (i, SUBTILE_N / 2) {
    if (subtile * SUBTILE_N / 2 + i >= THREAD_SUMS) continue;
    if (CHANNELS_LAST) {
      if (i / LANE_COLUMNS % 2 == 0)
        stage_pair(staging, column_of(i), filter_of(row_of(i)),
                   (float2)(as_float(own[i]), as_float(own[i + LANE_COLUMNS])), finishing);
    } else if (LANE_COLUMNS == 2) {
      if (i % 2 == 0)
        stage_pair(staging, row_of(i), column_of(i), (float2)(as_float(own[i]), as_float(own[i + 1])),
                   finishing);
    } else {
      stage_single(staging, row_of(i), column_of(i), as_float(own[i]), finishing);
    }
  }
}

// The same, in the shortest way that the layer's constants allow.
INLINE void stage_finished(local Vector* staging, const Sum* sums, const int subtile,
                           const Finishing finishing) {
#ifdef QUANTIZED
  if (only_saturates(finishing))
    stage_subtile(staging, sums, subtile, (Finishing){finishing.requantization, finishing.constants, true});
  else
#endif
    stage_subtile(staging, sums, subtile, finishing);
}

// Where in the target the element at (line, along) of a subtile goes.
INLINE Access subtile_access(const OutputTile tile, const int subtile, const int line, const int along,
                             const int4 sizes) {
  const int filter = tile.first_filter + subtile / SUBTILES_N * 64 + (CHANNELS_LAST ? along : line);
  const int column = subtile % SUBTILES_N * SUBTILE_N + (CHANNELS_LAST ? line : along);
#ifdef PHASES_ALONG_ROWS
  // Where a thread's stores differ only by whole output channels, they share the rest of their address.
  const uint period = PASS_FILTERS % PHASES == 0 ? PASS_FILTERS : 64;
  const int first = tile.first_filter + subtile / SUBTILES_N * 64 + along % period;
  Access access = c_access(tile.gemm, first, tile.tile, column, sizes);
  access.index += along / period * (period / PHASES) * UPSAMPLED_PLANE;
#else
  Access access = c_access(tile.gemm, filter, tile.tile, column, sizes);
#endif
  access.valid &= (column < MMA_N) & (GEMM_M % TILE_FILTERS == 0 || filter < GEMM_M);
  return access;
}

// A thread's i-th store in a subtile, and whether any thread has one.
#ifdef PIXEL_STORES
// A row of the output runs through any phases of a pixel, and then on to the next pixel. So do neighbouring
// threads, PIXEL_STORES of them to a pixel. Each keeps to one line, and its store `i` moves it along that.
#define OWN_LINE(i) (THREAD / PIXEL_STORES % LINES)
#define OWN_ALONG(i)    \
  ((i) * PASS_FILTERS + \
   (THREAD / (PIXEL_STORES * LINES) * PIXEL_STORES + THREAD % PIXEL_STORES) * STORE_ELEMENTS)
#define HAS_STORE(subtile, i) true
#else
#define OWN_LINE(i) ((i) * LINES_AT_ONCE + THREAD / LINE_STORES)
#define OWN_ALONG(i) (THREAD % LINE_STORES * STORE_ELEMENTS)
#define HAS_STORE(subtile, i) \
  (!CHANNELS_LAST || (subtile) % SUBTILES_N * SUBTILE_N + (i) * LINES_AT_ONCE < MAX_MMA_N)
#endif

// Returns where a thread's i-th store in a subtile goes: `offset` elements after the access's index. Stores
// whose distance is a constant share an index, so their addresses take no registers of their own.
INLINE Access own_access(const OutputTile tile, const int subtile, const int i, int* offset,
                         const int4 sizes) {
#if defined(PHASES_IN_PLACE) || OUTPUT_REORDERED
  const int first_subtile = subtile, first_i = i;
#elif CHANNELS_LAST && !PATCH
  const int first_subtile = 0, first_i = 0;
#else  // Only filters lie at constant distances.
  const int first_subtile = subtile % SUBTILES_N, first_i = CHANNELS_LAST ? i : 0;
#endif
  const OutputTile origin = {0, 0, 0};
  *offset = subtile_access(origin, subtile - first_subtile, (i - first_i) * LINES_AT_ONCE, 0, sizes).index -
            subtile_access(origin, 0, 0, 0, sizes).index;
  const Access access = {
      subtile_access(tile, first_subtile, OWN_LINE(first_i), OWN_ALONG(first_i), sizes).index,
      subtile_access(tile, subtile, OWN_LINE(i), OWN_ALONG(i), sizes).valid};
  return access;
}

// The residual is read only once, so it need not displace anything in the L1 cache.
INLINE Stored load_once(global const Target* from, const bool valid) {
#if PTX && STORE_BYTES == 16
  uint x = 0, y = 0, z = 0, w = 0;
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
      : "l"(from), "r"((uint)valid));
  return (Stored)(x, y, z, w);
#else
  return valid ? *(global const Stored*)from : 0;
#endif
}

// Loads the subtiles from `first` up to `end`.
INLINE void load_residual(Residual* residual, global const Target* from, const OutputTile tile,
                          const int first, const int end, const int4 sizes) {
  EACH (subtile, SUBTILES)
    EACH (i, THREAD_STORES) {
      if (!HAS_RESIDUAL || subtile < first || subtile >= end || !HAS_STORE(subtile, i)) continue;
      int offset;
      const Access access = own_access(tile, subtile, i, &offset, sizes);
      residual->at[subtile][i] = load_once(from + access.index + offset, access.valid);
    }
}

#define OWN_STAGED(i) \
  *(local Stored*)((local char*)staging + (OWN_LINE(i) * LINE_BYTES + OWN_ALONG(i) * TARGET_BYTES))

INLINE void store_subtile(global Target* target, local Vector* staging, const Residual* residual,
                          const OutputTile tile, const int subtile, const Finishing finishing,
                          const int4 sizes) {
  EACH (i, THREAD_STORES) {
    if (!HAS_STORE(subtile, i)) return;
    int offset;
    const Access access = own_access(tile, subtile, i, &offset, sizes);
    // A thread's stores then all have one column and ever later filters, so none after this one is valid.
    if (!CHANNELS_LAST && !access.valid) return;
    Stored stored = OWN_STAGED(i);
#ifndef QUANTIZED
    if (HAS_RESIDUAL) stored = finish_stored(stored, residual->at[subtile][i], finishing);
#endif
    if (access.valid) store_result(target, access.index, offset, stored, sizes);
  }
}

#ifdef POOL_KERNEL
#include "store_pooled.h"
#endif

// Staging a subtile frees its accumulators, whose registers then take the residual of later subtiles.
#define RESIDUAL_LOADED(staged) \
  (GREATER(RESIDUAL_AHEAD, STAGES_RESIDUAL) + (staged) * (STORE_BYTES < 4 ? 1 : 4 / TARGET_BYTES))

INLINE void store_tile(global Target* target, const Accumulators* accumulators, local Vector* staging,
                       const int warpgroup, const OutputTile tile, Residual* residual,
                       global const Target* from, const Finishing finishing, const int4 sizes) {
#ifdef POOL_KERNEL
  store_pooled(target, accumulators, staging, warpgroup, tile, finishing, sizes);
  return;
#endif
  if (STAGES_RESIDUAL && MULTISTAGE) warpgroup_barrier(warpgroup);  // The buffer lies over the stages.
  load_residual(residual, from, tile, RESIDUAL_AHEAD, RESIDUAL_LOADED(0), sizes);
  EACH (subtile, SUBTILES) {
    // With dynamic shapes a tile may be narrower. PoCL 3.1 miscompiles a loop that skips barriers.
    const int along_n = subtile % SUBTILES_N;
    const bool used = !PTX || along_n == 0 || along_n * SUBTILE_N < MMA_N;
    if (used) {
      EACH (i, STAGES_RESIDUAL ? THREAD_STORES : 0)
        if (HAS_STORE(subtile, i)) OWN_STAGED(i) = residual->at[subtile][i];
      warpgroup_barrier(warpgroup);
      stage_finished(staging, accumulators->at[subtile / SUBTILES_N], along_n, finishing);
    }
    load_residual(residual, from, tile, RESIDUAL_LOADED(subtile), RESIDUAL_LOADED(subtile + 1), sizes);
    if (used) {
      warpgroup_barrier(warpgroup);
      store_subtile(target, staging, residual, tile, subtile, finishing, sizes);
    }
  }
}
