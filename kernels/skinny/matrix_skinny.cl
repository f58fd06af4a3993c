// A convolution on tensor cores for layers whose GEMMs are skinny: few filters, small groups down to
// depthwise, or few channels. Such a layer is bound by memory, so a work-group does the simplest thing that
// keeps many bytes in flight: it copies its whole patch to local memory, multiplies, stores, and ends.
//
// The instruction's 16 rows are pixels and its 8 columns are filters. Each row stands for a strip: a column
// of WORK_HEIGHT outputs. A warp loads each row of its strips' patch once, for all the taps that reach it:
//
//      patch, 16 strips wide                   accumulators, for each of WORK_BLOCKS blocks of filters
//     . . . . . . . . . . . .
//     a b c d e f g h i j k l   ─ tap row 1 ─►   o o o o o o o o o o o o    WORK_HEIGHT
//     . . . . . . . . . . . .   ─ tap row 0 ─►   o o o o o o o o o o o o
//
// WARPS_M, WARPS_N   warps along the strips, and along the filters
// MIXES_GROUPS       a GEMM has several groups, and so zero weights: see common/redo.h
//
// See weights.h for the GEMMs, and tile.h for the tile. Tensors are NHWC, of halves or bfloat16.

#include "common/storage.h"
#include "weights.h"
#include "epilogue.h"

#define TARGET_BYTES 2
#define LINE_BYTES 16
#define FINISHED 1
#define HAS_RESIDUAL EPILOGUE_RESIDUAL
#define PREFETCH_LINES 0
#include "matrix/mma_sync.h"
#include "matrix/copies.h"
#include "matrix/target.h"
#include "matrix/stage_pair.h"
#include "matrix/finish_stored.h"
#include "matrix/vector_prologue.h"
#include "common/redo.h"
#include "tile.h"

#define STRIP_ROWS ((WORK_HEIGHT - 1) * STRIDE_Y + SPAN_HEIGHT)

typedef struct {
  float sums[WORK_HEIGHT][WORK_BLOCKS][4];
  FragmentB weights[CHUNK_STEPS][KERNEL_HEIGHT][WORK_BLOCKS];
  int pixels[ROW_LANES];  // where their strips begin in the patch, at the warp's first channel
} Warp;

INLINE void load_weights(Warp* warp, global const PackedFragment* packed, const int chunk, const int step) {
  EACH (r, KERNEL_HEIGHT)
    EACH (block, WORK_BLOCKS) {
      global const PackedFragment* from =
          packed + block * BLOCK_FRAGMENTS + (chunk * CHUNK_STEPS + step) * KERNEL_HEIGHT + r;
      EACH_B_LANE (i) set_lane_b(&warp->weights[step][r][block], i, from->lanes[B_LANE(i)]);
    }
}

INLINE int slice_offset(const uint slice) {
  return patch_offset(0, 0, slice / GEMM_SLICES * DILATION_X) + slice % GEMM_SLICES;
}

// The last step of an odd K has only one slice.
INLINE void multiply(Warp* warp, local const Vector* patch, const int chunk, const int step,
                     const int slices) {
  const int slice = 2 * (chunk * CHUNK_STEPS + step);
  const int gap = GEMM_SLICES % 2 ? slice_offset(slice + 1) - slice_offset(slice) : 1;
  int offsets[ROW_LANES];
  EACH (i, ROW_LANES) offsets[i] = warp->pixels[i] + (slices == 2 ? A_ROW_LANE(i) / 16 * gap : 0);
  patch += slice_offset(slice);
  EACH (row, STRIP_ROWS) {
    FragmentA pixels;
    EACH (block, WORK_BLOCKS) {
      local const Vector* channels = patch + block / GEMM_BLOCKS * GEMM_SLICES;
      if (block % GEMM_BLOCKS == 0)
        pixels = load_matrices_a(channels + patch_offset(0, row, 0), offsets, slices);
      EACH (y, WORK_HEIGHT) {
        const uint reach = row - y * STRIDE_Y;
        if (reach < SPAN_HEIGHT && reach % DILATION_Y == 0)
          multiply_slices(warp->sums[y][block], pixels, warp->weights[step][reach / DILATION_Y][block],
                          slices);
      }
    }
  }
}

// The filter of a lane's first or second column in a block.
INLINE int own_filter(const int block, const int i) {
  return min(8 * block + (int)LANE % 4 * 2 + i, FILTERS - 1);
}

INLINE void stage_sums(local Vector* staging, const Warp* warp, const int first_strip,
                       const EpilogueConstants constants) {
  EACH (lower, 2) {
    const int number = first_strip + LANE / 4 + 8 * lower;
    if (TILE_STRIPS < 16 * WARPS_M && number >= TILE_STRIPS) continue;
    const Strip strip = strip_at(number);
    const int first = staging_offset(strip.image, strip.y, strip.x);
    EACH (y, WORK_HEIGHT)
      EACH (block, WORK_BLOCKS) {
        const float2 pair = (float2)(warp->sums[y][block][2 * lower], warp->sums[y][block][2 * lower + 1]);
        stage_pair(staging, first + staging_offset(0, y, 0) + block, LANE % 4 * 2, pair, constants);
      }
  }
}

// A NaN or an infinity leaves none of a block's columns finite, so one of them tells.
INLINE bool is_spoiled(const Warp* warp) {
  float sums[2] = {0};
  EACH (y, WORK_HEIGHT)
    EACH (block, WORK_BLOCKS)
      EACH (lower, 2) sums[lower] += warp->sums[y][block][2 * lower];
  return !isfinite(sums[0] + sums[1]);
}

INLINE void mend_outputs(global const element* input, global const element* weights,
                         PROLOGUE_PARAMETER const Tile tile, const int first_strip, const int first_block,
                         OUTPUT_PARAMETERS, const int4 sizes) {
  ROLLED for (uint own = 0; own < 4 * WORK_BLOCKS * WORK_HEIGHT; ++own) {
    uint rest = own;
    const int column = peel(&rest, 2), number = first_strip + LANE / 4 + 8 * peel(&rest, 2);
    const int filter = 8 * (first_block + peel(&rest, WORK_BLOCKS)) + LANE % 4 * 2 + column;
    const Strip strip = strip_at(number);
    const int n = tile.image + strip.image, y = tile.top + strip.y + rest, x = tile.left + strip.x;
    if (number < TILE_STRIPS && filter < FILTERS && n < BATCH && y < OUT_HEIGHT && x < OUT_WIDTH)
      redo_output(input, weights, PROLOGUE_ARGUMENT n, filter, y, x, OUTPUT_ARGUMENTS, sizes);
  }
}

// Without MIXES_GROUPS, `weights` may be any buffer.
kernel void matrix_skinny(global const Value* restrict input, global const PackedFragment* restrict packed,
                          global const element* restrict weights, OUTPUT_PARAMETERS,
                          PROLOGUE_PARAMETER SLICES_PARAMETER const int4 sizes) {
  OPEN_KERNEL;
  ENTER_SLICES;
  local Vector shared[LOCAL_VECTORS];
  const Tile tile = own_tile(sizes);

  // The first weights, the patch and the bias are all on their way at once.
  Warp warp;
  const int first_strip = ITEM / WARP / WARPS_N * 16, own_block = ITEM / WARP % WARPS_N * WORK_BLOCKS;
  packed += (tile.block + own_block) * BLOCK_FRAGMENTS;
  EACH (step, CHUNK_STEPS) load_weights(&warp, packed, 0, step);
  load_patch(shared, input, tile, sizes);
  bool has_gain = false;  // other than 1, which is rare enough to load the gains again for
  EACH (block, WORK_BLOCKS)
    EACH (i, 2) {
      const int filter = own_filter(tile.block + own_block + block, i);
      const float value = READ(bias, filter);
      has_gain |= EPILOGUE_GAIN(bias, filter) != 1;
      EACH (y, WORK_HEIGHT) warp.sums[y][block][i] = warp.sums[y][block][i + 2] = value;
    }
  EACH (i, ROW_LANES) {
    const Strip strip = strip_at(min(first_strip + (int)(A_ROW_LANE(i) % 16), TILE_STRIPS - 1));
    warp.pixels[i] = patch_offset(strip.image, strip.y * STRIDE_Y, strip.x * STRIDE_X) +
                     (uint)own_block / GEMM_BLOCKS * GEMM_SLICES;
  }
#if PROLOGUE
  transform_patch(shared, affine, tile, sizes);
#endif
  wait_for_copies();
  barrier(CLK_LOCAL_MEM_FENCE);

  // As a step's weights are used up, their registers take those of the same step in the next chunk.
  ROLLED for (int chunk = 0; chunk < CHUNKS - 1; ++chunk) {
    EACH (step, CHUNK_STEPS) {
      multiply(&warp, shared, chunk, step, 2);
      load_weights(&warp, packed, chunk + 1, step);
    }
  }
  EACH (step, CHUNK_STEPS) {
    const int left = K_SLICES - 2 * ((CHUNKS - 1) * CHUNK_STEPS + step);
    if (left > 0) multiply(&warp, shared, CHUNKS - 1, step, LESSER(left, 2));
  }

  const bool spoiled = MIXES_GROUPS && is_spoiled(&warp);
  if (has_gain)
    EACH (block, WORK_BLOCKS)
      EACH (i, 4)
        EACH (y, WORK_HEIGHT)
          warp.sums[y][block][i] *= EPILOGUE_GAIN(bias, own_filter(tile.block + own_block + block, i % 2));

  barrier(CLK_LOCAL_MEM_FENCE);
  stage_sums(shared + own_block, &warp, first_strip, epilogue_constants);
  barrier(CLK_LOCAL_MEM_FENCE);
#if !EPILOGUE_RESIDUAL
  global const element* residual = 0;
#endif
  store_tile((global Target*)output, (global const Target*)residual, shared, tile, epilogue_constants, sizes);
#if MIXES_GROUPS
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (spoiled)
    mend_outputs((global const element*)input, weights, PROLOGUE_ARGUMENT tile, first_strip,
                 tile.block + own_block, OUTPUT_ARGUMENTS, sizes);
#endif
}
