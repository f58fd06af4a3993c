// Batched GEMMs on tensor cores, C = A B. A is the packed weights, with a row for each filter. B and C have a
// column for each pixel, and lie wherever the including kernel says: see iterators.h.
//
// Work-groups are persistent: each loops over work tiles. Its PRODUCERS warpgroups load operands into a ring
// of STAGES stages in local memory, and run ahead from one work tile into the next. Its consumer warpgroups
// multiply each stage, and store their accumulators at the end of a work tile:
//
//                                                     WARPGROUPS_N × MMA_N pixels
//                                                    +------------+------------+
//   producers ─► [stage 0][stage 1][stage 2] ─►      | consumer 0 | consumer 2 |   WARPGROUPS_M ×
//                 A and B for TILE_K                 +------------+------------+   REPEATS_M × 64
//                                                    | consumer 1 | consumer 3 |   filters
//                                                    +------------+------------+
//
// With MULTISTAGE, a work-group is one consumer that loads for itself: see main_loop_multistage.h.
//
// K_STEPS             stages that a work tile takes
// SPLIT_K             work tiles that share K
// WEIGHT_STATIONARY   all work tiles of a work-group have the same weights, which stay in local memory
// PROMOTE             Tensor cores truncate their accumulators instead of rounding them, and that error grows
//                     with each instruction. So they sum one step alone, and plain additions keep the total.
// MMA_N               pixels in a consumer's tile. With dynamic shapes it is an argument, up to MAX_MMA_N.
// WIDTHS              An instruction's N is a constant, so the kernel has a loop for each of these, falling
//                     from MAX_MMA_N. A tile takes the narrowest that covers it.

#include "mma.h"

#define CONSUMERS (WARPGROUPS_M * WARPGROUPS_N)
#define PREFETCH_LINES 1

#include "copies.h"
#if PTX
#include "sync_ptx.h"
#else
#include "sync_portable.h"
#endif

#define TILE_B_ROWS (MMA_N + TAP_SHIFT(STEP_TAPS - 1))

#include "producer.h"
#include "input_scales.h"
#include "store.h"
#include "transform.h"

#define ITEMS (WARPGROUP * (CONSUMERS + PRODUCERS + TRANSFORMERS))
#define WORK_TILES_N CEIL_DIV((uint)PIXEL_TILES, WARPGROUPS_N)
#define EACH_WORK_TILE(number)                                                                       \
  ROLLED for (uint number = get_group_id(0); number < FILTER_TILES * WORK_TILES_N * SPLIT_K * GEMMS; \
              number += get_num_groups(0))

// NVIDIA's compiler moves registers between warpgroups only with a required work-group size, and respects a
// cap on registers only without one.
#if RESIDENT_GROUPS == 1 || !PTX
#define LAUNCH_BOUNDS SUBGROUP_ATTRIBUTE __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
#else
#define LAUNCH_BOUNDS
#endif

INLINE int width_at(const int i) {
  const int widths[] = {WIDTHS, 0};
  return widths[i];
}

// Runs its statement once, with the instruction's N for this tile as the constant `n`.
// clang-format off
#define WITH_MMA_N(n)                                              \
  UNROLLED for (int i = 1, n = MAX_MMA_N; n > 0; n = width_at(i++)) \
    if (width_at(i) < MMA_N && MMA_N <= n)
// clang-format on

typedef struct {
  Vector pixels[STAGES][B_STAGE_VECTORS];
  Vector weights[A_STAGES][A_STAGE_VECTORS];
  Vector staging[CONSUMERS][STAGING_VECTORS];
#if SCALED
  Vector scales[STAGES][SCALE_VECTORS];
#endif
#if TRANSFORMERS
  Vector affine[STAGES][AFFINE_VECTORS];
#endif
  ulong full[STAGES], empty[STAGES];  // mbarriers: see main_loop_specialised.h
#if TRANSFORMERS
  ulong copied[STAGES];
#endif
} SharedStorage;

typedef struct {
  global const Value* source;
  global const Vector* weights;
  global const uint* weight_exponents;
  global const float* affine;
  global Target* target;
  // The rest is for FINISHED results, and for a quantised input's zero point.
  global const EPILOGUE_BIAS_TYPE* bias;
  global const Target* residual;
  EpilogueConstants constants;
  global const element* plain_weights;  // for ZERO_TAPS
} Tensors;

typedef struct {
  int filter_tile, first_tile, split, gemm;
} WorkTile;

// Filter tiles change fastest, so that the work tiles which read the same pixels run together.
INLINE WorkTile work_tile(uint number, const int4 sizes) {
  WorkTile work;
  work.filter_tile = peel(&number, FILTER_TILES);
  work.first_tile = (SPLIT_K * GEMMS > 1 ? peel(&number, WORK_TILES_N) : number) * WARPGROUPS_N;
  work.split = peel(&number, SPLIT_K);
  work.gemm = GEMMS > 1 ? number : 0;
  return work;
}

// A consumer's place in the work tile.
#define CONSUMER_M(warpgroup) ((uint)(warpgroup) % WARPGROUPS_M)
#define CONSUMER_N(warpgroup) (WARPGROUPS_N > 1 ? (uint)(warpgroup) / WARPGROUPS_M : 0)

INLINE OutputTile output_tile(const WorkTile work, const int warpgroup) {
  const OutputTile tile = {work.gemm,
                           work.filter_tile * TILE_FILTERS + CONSUMER_M(warpgroup) * REPEATS_M * 64,
                           work.first_tile + CONSUMER_N(warpgroup)};
  return tile;
}

// An `iteration` counts a work-group's steps over all of its work tiles.
#define STAGE_PIXELS(iteration) shared->pixels[(iteration) % STAGES]
#define STAGE_WEIGHTS(iteration, step) shared->weights[WEIGHT_STATIONARY ? (step) : (iteration) % STAGES]
#if SCALED
#define STAGE_SCALES(iteration) shared->scales[(iteration) % STAGES]
#else
#define STAGE_SCALES(iteration) ((local Vector*)0)
#endif

// Returns the packed weights of one step of a work tile.
INLINE global const Vector* step_weights(const Tensors* tensors, const WorkTile work, const int step) {
  const int panel = (work.gemm * FILTER_TILES + work.filter_tile) * SPLIT_K + work.split;
  return tensors->weights + (panel * K_STEPS + step) * A_STAGE_VECTORS;
}

#define THREAD_ROWS (STRIP_VALUES / LANE_COLUMNS)
#define OWN_FILTER(tile, repeat, row) \
  min((tile).first_filter + (repeat) * 64 + filter_of(row_of((row) * LANE_COLUMNS)), GEMM_M - 1)
#define OWN_CONSTANT(constants, repeat, i) (constants)[repeat][(i) / LANE_COLUMNS % THREAD_ROWS]

#ifdef QUANTIZED
#define FINISHING(tensors) ((Finishing){(tensors)->bias, (tensors)->constants})

// The offset of each of a thread's rows, which serves as its bias, and what scales its sums.
typedef struct {
  int biases[REPEATS_M][THREAD_ROWS];
  float factors[REPEATS_M][THREAD_ROWS], shifts[REPEATS_M][THREAD_ROWS];
} RowConstants;

INLINE void load_row_constants(RowConstants* rows, const Tensors* tensors, const OutputTile tile) {
  EACH (repeat, REPEATS_M)
    EACH (row, THREAD_ROWS) {
      const int filter = tile.gemm * GEMM_M + OWN_FILTER(tile, repeat, row);
      rows->biases[repeat][row] = FINISHED ? FILTER_INTEGERS(tensors->bias)[filter] : 0;
      rows->factors[repeat][row] = FILTER_FACTORS(tensors->bias, FILTERS)[filter];
      rows->shifts[repeat][row] = FILTER_SHIFTS(tensors->bias, FILTERS)[filter];
    }
}

// Leaves the bits of floats in the accumulators. Only the multistage main loop starts them from zero.
INLINE void apply_row_constants(Accumulators* totals, const RowConstants* rows) {
  EACH_ACCUMULATOR (repeat, i) {
    const float sum = totals->at[repeat][i] + (MULTISTAGE ? OWN_CONSTANT(rows->biases, repeat, i) : 0);
    const float scaled =
        fma(sum, OWN_CONSTANT(rows->factors, repeat, i), OWN_CONSTANT(rows->shifts, repeat, i));
    if (FINISHED) totals->at[repeat][i] = as_int(scaled);
  }
}

#define apply_gains(totals, rows, tensors, tile)
#else
#define FINISHING(tensors) (tensors)->constants

// The bias of each of a thread's rows, and for SCALED operands the factor that takes their weights' scale
// out.
typedef struct {
  float biases[REPEATS_M][THREAD_ROWS], factors[REPEATS_M][THREAD_ROWS];
  bool has_gain;  // other than 1, which is rare enough to load the gains again for
} RowConstants;

#ifdef PHASES_IN_PLACE
#define BIAS_AT(gemm, filter) output_channel(gemm, filter)
#define GAIN_AT(gemm, filter) (UPSAMPLED_FILTERS + BIAS_AT(gemm, filter))
#else
#define BIAS_AT(gemm, filter) ((gemm) * GEMM_M + (filter))
#define GAIN_AT(gemm, filter) (FILTERS + BIAS_AT(gemm, filter))
#endif

INLINE void load_row_constants(RowConstants* rows, const Tensors* tensors, const OutputTile tile) {
  rows->has_gain = false;
  EACH (repeat, REPEATS_M)
    EACH (row, THREAD_ROWS) {
      const int filter = OWN_FILTER(tile, repeat, row);
      rows->biases[repeat][row] = FINISHED ? READ(tensors->bias, BIAS_AT(tile.gemm, filter)) : 0;
      if (FINISHED && EPILOGUE_GAINS) rows->has_gain |= READ(tensors->bias, GAIN_AT(tile.gemm, filter)) != 1;
      rows->factors[repeat][row] =
          SCALED ? as_float(tensors->weight_exponents[tile.gemm * GEMM_M + filter]) : 1;
    }
}

INLINE void apply_row_constants(Accumulators* totals, const RowConstants* rows) {
  EACH_ACCUMULATOR (repeat, i) {
    float* total = &totals->at[repeat][i];
    *total = fma(*total, OWN_CONSTANT(rows->factors, repeat, i), OWN_CONSTANT(rows->biases, repeat, i));
  }
}

INLINE void apply_gains(Accumulators* totals, const RowConstants* rows, const Tensors* tensors,
                        const OutputTile tile) {
  if (!rows->has_gain) return;
  float gains[REPEATS_M][THREAD_ROWS];
  EACH (repeat, REPEATS_M)
    EACH (row, THREAD_ROWS)
      gains[repeat][row] = READ(tensors->bias, GAIN_AT(tile.gemm, OWN_FILTER(tile, repeat, row)));
  EACH_ACCUMULATOR (repeat, i) totals->at[repeat][i] *= OWN_CONSTANT(gains, repeat, i);
}
#endif

#include "zero_taps.h"

#if MULTISTAGE
#include "main_loop_multistage.h"
#else
INLINE void copy_weights(local SharedStorage* shared, const Tensors* tensors, const WorkTile work,
                         const int step, const uint iteration) {
  if (WEIGHT_STATIONARY && iteration >= K_STEPS) return;
  copy_bulk_async(STAGE_WEIGHTS(iteration, step), step_weights(tensors, work, step), A_STAGE_VECTORS,
                  &shared->full[iteration % STAGES]);
}

// What a consumer holds in registers for one work tile.
typedef struct {
  Accumulators totals;
  RowConstants rows;
  Residual residual;
} Consumer;

// The accumulators start from the bias, unless they are scaled. Then the rows' constants are needed only at
// the end. Loading them now hides their latency, except that a loop over many taps has better use for the
// registers.
INLINE void begin_work_tile(Consumer* consumer, const Tensors* tensors, const WorkTile work,
                            const int warpgroup, const int4 sizes) {
  const OutputTile tile = output_tile(work, warpgroup);
  if (!SCALE_PER_TILE) load_row_constants(&consumer->rows, tensors, tile);
  EACH_ACCUMULATOR (repeat, i)
    consumer->totals.at[repeat][i] = SCALED ? 0 : OWN_CONSTANT(consumer->rows.biases, repeat, i);
  load_residual(&consumer->residual, tensors->residual, tile, 0, RESIDUAL_AHEAD, sizes);
}

// With split precision it takes low · high, high · low and high · high. The small terms come first, while the
// accumulators are small too.
INLINE void multiply_stage(Accumulators* accumulators, local SharedStorage* shared, const int warpgroup,
                           const int step, const uint iteration, const int n, const int4 sizes) {
  begin_mma(accumulators);
  EACH (term, 2 * OPERAND_PARTS - 1)
    EACH (tap, STEP_TAPS)
      EACH (i, UNROLL) {
        const int low_weights = OPERAND_PARTS == 2 && term == 0, low_pixels = term == 1;
        const int first = CONSUMER_M(warpgroup) * REPEATS_M * 64 + (tap * K_SLICES + 2 * i) * TILE_FILTERS;
        mma(accumulators, STAGE_WEIGHTS(iteration, step), first + low_weights * A_PART_VECTORS,
            STAGE_PIXELS(iteration), CONSUMER_N(warpgroup) * TILE_B_ROWS + TAP_SHIFT(tap),
            low_pixels * K_SLICES + 2 * i, n, !PROMOTE || term + tap + i > 0, 0);
      }
  end_mma(accumulators);
}

INLINE void promote(Accumulators* totals, const Accumulators* step_sums, const Scales* scales, const int n) {
  EACH (i, PROMOTE ? THREAD_SUMS : 0)
    EACH (repeat, REPEATS_M) {
      Sum* total = &totals->at[repeat][i];
      if (2 * i < n)
        *total = fma((float)step_sums->at[repeat][i], accumulator_factor(scales, i), (float)*total);
    }
}

INLINE void end_work_tile(Consumer* consumer, local SharedStorage* shared, const Tensors* tensors,
                          const WorkTile work, const int warpgroup, const int4 sizes) {
  const OutputTile tile = output_tile(work, warpgroup);
  if (SCALE_PER_TILE) load_row_constants(&consumer->rows, tensors, tile);
  if (SCALED || FORMAT >= U8) apply_row_constants(&consumer->totals, &consumer->rows);
  apply_gains(&consumer->totals, &consumer->rows, tensors, tile);
  store_tile(tensors->target + work.split * SPLIT_STRIDE, &consumer->totals, shared->staging[warpgroup],
             warpgroup, tile, &consumer->residual, tensors->residual, FINISHING(tensors), sizes);
}

#if PTX
#include "main_loop_specialised.h"
#else
#include "main_loop_synchronous.h"
#endif
#endif
