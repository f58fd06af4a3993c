// The main loop of gemm.h for instructions that a subgroup runs. Those cannot take registers from a producer,
// so there is none: a work-group is one warpgroup, which loads, multiplies and stores one work tile. Other
// work-groups on the compute unit cover its start and its epilogue.
//
// It fills the stage that it has just multiplied, STAGES - 1 steps ahead. What passes through registers is
// loaded one step earlier still. The epilogue's staging buffer lies over the stages.

// Starts the copies for a step, as one batch. Past the last step the batch is empty.
INLINE void fill_stage(local SharedStorage* shared, const Tensors* tensors, const Iterator* iterator,
                       Prefetched* prefetched, const WorkTile work, const uint step, const int4 sizes) {
  if (step < K_STEPS) {
    global const Vector* weights = step_weights(tensors, work, step) + THREAD;
    EACH (i, A_STAGE_VECTORS / WARPGROUP)
      copy_async(STAGE_WEIGHTS(step, step) + THREAD + i * WARPGROUP, weights + i * WARPGROUP, true);
    transform_prefetched(prefetched, iterator, work.split * K_STEPS + step, sizes);
    find_exponents(prefetched, STAGE_SCALES(step), 0, 0, sizes);
    store_b(STAGE_PIXELS(step), prefetched, iterator, work.split * K_STEPS + step, sizes);
  }
  commit_copies();
  if (step + 1 < K_STEPS) load_b(prefetched, iterator, work.split * K_STEPS + step + 1, sizes);
}

// Waits for the thread's own copies of a step, and applies any prologue to them.
INLINE void await_stage(local SharedStorage* shared, Affine* affine, const Iterator* iterator,
                        const WorkTile work, const int step, const int4 sizes) {
  WAIT_FOR_BATCHES(GREATER(STAGES - 2, 0));
  if (step < 0) return;
  transform_stage(STAGE_PIXELS((uint)step), affine, iterator, work.split * K_STEPS + step, sizes);
  begin_transform(affine, iterator, work.split * K_STEPS + step + 1, sizes);
}

INLINE void multiply_step(Accumulators* totals, local SharedStorage* shared, const uint step,
                          const int4 sizes) {
  Scales scales;
  load_scales(&scales, STAGE_SCALES(step), 0);
  float factors[FRAGMENTS_N * LANE_COLUMNS];
  EACH (j, FRAGMENTS_N)
    EACH (i, LANE_COLUMNS) factors[j * LANE_COLUMNS + i] = accumulator_factor(&scales, j * STRIP_VALUES + i);
  // Given many taps at once, compilers load operands so early that they spill. Unsplit mma.sync has the room.
#if OPERAND_PARTS == 2 || !PTX
#pragma unroll 3
#else
#pragma unroll
#endif
  for (uint tap = 0; tap < STEP_TAPS; ++tap) {
    local const Vector* weights = STAGE_WEIGHTS(step, step) + tap * K_SLICES * TILE_FILTERS;
    EACH (i, UNROLL)
      mma(totals, weights, 2 * i * TILE_FILTERS, STAGE_PIXELS(step), TAP_SHIFT(tap), 2 * i, MAX_MMA_N,
          !PROMOTE, factors);
  }
}

INLINE void main_loop(local SharedStorage* shared, const Tensors* tensors, const int4 sizes) {
  const WorkTile work = work_tile(get_group_id(0), sizes);
  Iterator iterator;
  OPEN_ITERATOR(iterator, tensors);
  set_up_iterator(&iterator, work.gemm, work.first_tile, sizes);
  Prefetched prefetched;
  load_b(&prefetched, &iterator, work.split * K_STEPS, sizes);
  Affine affine;
  begin_transform(&affine, &iterator, work.split * K_STEPS, sizes);
  Accumulators totals;
  EACH_ACCUMULATOR (repeat, i) totals.at[repeat][i] = 0;

#if UNROLL_LOADS
#pragma unroll
#else
#pragma unroll 1
#endif
  for (int step = 1 - STAGES; step < K_STEPS; ++step) {
    if (STAGES > 1) await_stage(shared, &affine, &iterator, work, step, sizes);
    barrier(CLK_LOCAL_MEM_FENCE);
    fill_stage(shared, tensors, &iterator, &prefetched, work, step + STAGES - 1, sizes);
    if (STAGES == 1) {
      await_stage(shared, &affine, &iterator, work, step, sizes);
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (step >= 0) multiply_step(&totals, shared, step, sizes);
  }

  const bool spoiled = is_spoiled(&totals, sizes);
  const OutputTile tile = output_tile(work, 0);
  Residual residual;
  RowConstants rows;
  load_row_constants(&rows, tensors, tile);
  apply_row_constants(&totals, &rows);
  apply_gains(&totals, &rows, tensors, tile);
  store_tile(tensors->target + work.split * SPLIT_STRIDE, &totals, (local Vector*)shared, 0, tile, &residual,
             tensors->residual, FINISHING(tensors), sizes);
  mend_outputs(spoiled, tensors, 0, sizes);
}
