// The main loop of gemm.h in standard OpenCL C, where barriers keep all warpgroups in the same step. There
// are no producers: the first consumer also loads.

INLINE void main_loop(local SharedStorage* shared, const Tensors* tensors, const int4 sizes) {
  const int warpgroup = warpgroup_index();
  int n = 0;
  WITH_MMA_N (width) n = width;
  Iterator iterator;
  OPEN_ITERATOR(iterator, tensors);
  uint iteration = 0;
  bool spoiled = false;
  EACH_WORK_TILE (number) {
    const WorkTile work = work_tile(number, sizes);
    Consumer consumer;
    Accumulators step_sums;
    set_up_iterator(&iterator, work.gemm, work.first_tile, sizes);
    begin_work_tile(&consumer, tensors, work, warpgroup, sizes);
    ROLLED for (int step = 0; step < K_STEPS; ++step, ++iteration) {
      Prefetched prefetched;
      // Finding the exponents takes barriers, so there all warpgroups do it, with the same result.
      if (SCALED || warpgroup == 0) {
        load_b(&prefetched, &iterator, work.split * K_STEPS + step, sizes);
        transform_prefetched(&prefetched, &iterator, work.split * K_STEPS + step, sizes);
      }
      find_exponents(&prefetched, STAGE_SCALES(iteration), shared->staging[warpgroup], warpgroup, sizes);
      if (warpgroup == 0) {
        copy_weights(shared, tensors, work, step, iteration);
        store_b(STAGE_PIXELS(iteration), &prefetched, &iterator, work.split * K_STEPS + step, sizes);
        Affine affine;
        begin_transform(&affine, &iterator, work.split * K_STEPS + step, sizes);
        transform_stage(STAGE_PIXELS(iteration), &affine, &iterator, work.split * K_STEPS + step, sizes);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
      Scales scales;
      load_scales(&scales, STAGE_SCALES(iteration), CONSUMER_N(warpgroup));
      multiply_stage(PROMOTE ? &step_sums : &consumer.totals, shared, warpgroup, step, iteration, n, sizes);
      promote(&consumer.totals, &step_sums, &scales, n);
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    spoiled |= is_spoiled(&consumer.totals, sizes);
    end_work_tile(&consumer, shared, tensors, work, warpgroup, sizes);
  }
  mend_outputs(spoiled, tensors, warpgroup, sizes);
}
