// The warp-specialised main loop of gemm.h: producers only load, and consumers only multiply and store. Each
// stage has two mbarriers: `full` completes once its operands have arrived, and `empty` once every consumer
// warp has multiplied them.
//
// PRODUCER_REGISTERS, CONSUMER_REGISTERS   for each thread of the two kinds of warpgroup
// PING_PONG_STEPS                          steps that a consumer starts ahead of the next, so that one
//                                          multiplies while another runs its epilogue
// TRANSFORMERS                             further warpgroups, which apply a prologue to a stage once its
//                                          third mbarrier, `copied`, completes. Without any, its producer
//                                          does that.
// UNROLL_LOADS                             a producer's steps are unrolled, so that their taps are constants

#define FIRST_IMAGE(work) origin_of((work).gemm, (work).first_tile, 0, sizes).image

// Several producers take the steps in turn, so that one waits for memory while another encodes.
INLINE void produce(local SharedStorage* shared, const Tensors* tensors, const uint producer,
                    const int4 sizes) {
  Iterator iterator;
  OPEN_ITERATOR(iterator, tensors);
  uint iteration = 0;
  EACH_WORK_TILE (number) {
    const WorkTile work = work_tile(number, sizes);
    set_up_iterator(&iterator, work.gemm, work.first_tile, sizes);
#if UNROLL_LOADS
#pragma unroll
#else
#pragma unroll 1
#endif
    for (int step = 0; step < K_STEPS; ++step, ++iteration) {
      if (PRODUCERS > 1 && iteration % PRODUCERS != producer) continue;
      Prefetched prefetched;
      load_b(&prefetched, &iterator, work.split * K_STEPS + step, sizes);
      mbarrier_wait(&shared->empty[iteration % STAGES], iteration / STAGES - 1);
      copy_weights(shared, tensors, work, step, iteration);
      transform_prefetched(&prefetched, &iterator, work.split * K_STEPS + step, sizes);
      find_exponents(&prefetched, STAGE_SCALES(iteration), 0, CONSUMERS + producer, sizes);
      store_b(STAGE_PIXELS(iteration), &prefetched, &iterator, work.split * K_STEPS + step, sizes);
#if TRANSFORMERS
      copy_affine(shared->affine[iteration % STAGES], &iterator, FIRST_IMAGE(work),
                  work.split * K_STEPS + step, sizes);
      mbarrier_arrive_after_copies(&shared->copied[iteration % STAGES]);
#elif COPIED && !PROLOGUE
      mbarrier_arrive_after_copies(&shared->full[iteration % STAGES]);
#else
      Affine affine;
      begin_transform(&affine, &iterator, work.split * K_STEPS + step, sizes);
      if (COPIED) wait_for_copies();
      transform_stage(STAGE_PIXELS(iteration), &affine, &iterator, work.split * K_STEPS + step, sizes);
      fence_stores();
      mbarrier_arrive(&shared->full[iteration % STAGES]);
#endif
    }
  }
  wait_for_copies();
}

#if TRANSFORMERS
// Transformers, too, take the steps in turn. An mbarrier tells only two phases apart, so one that skips steps
// first waits as a producer does.
INLINE void transform(local SharedStorage* shared, const Tensors* tensors, const uint transformer,
                      const int4 sizes) {
  Iterator iterator;
  OPEN_ITERATOR(iterator, tensors);
  uint iteration = 0;
  EACH_WORK_TILE (number) {
    const WorkTile work = work_tile(number, sizes);
    set_up_iterator(&iterator, work.gemm, work.first_tile, sizes);
    ROLLED for (int step = 0; step < K_STEPS; ++step, ++iteration) {
      if (iteration % TRANSFORMERS != transformer) continue;
      if (STAGES % TRANSFORMERS) mbarrier_wait(&shared->empty[iteration % STAGES], iteration / STAGES - 1);
      mbarrier_wait(&shared->copied[iteration % STAGES], iteration / STAGES);
      Affine affine;
      load_copied_affine(&affine, shared->affine[iteration % STAGES], FIRST_IMAGE(work));
      transform_stage(STAGE_PIXELS(iteration), &affine, &iterator, work.split * K_STEPS + step, sizes);
      fence_stores();
      mbarrier_arrive(&shared->full[iteration % STAGES]);
    }
  }
}
#endif

INLINE void multiply_work_tile(Accumulators* totals, local SharedStorage* shared, const int warpgroup,
                               uint iteration, const int n, const int4 sizes) {
  Accumulators step_sums;
  EACH_ACCUMULATOR (repeat, i) step_sums.at[repeat][i] = 0;
  ROLLED for (int step = 0; step < K_STEPS; ++step, ++iteration) {
    mbarrier_wait(&shared->full[iteration % STAGES], iteration / STAGES);
    Scales scales;
    load_scales(&scales, STAGE_SCALES(iteration), CONSUMER_N(warpgroup));
    multiply_stage(PROMOTE ? &step_sums : totals, shared, warpgroup, step, iteration, n, sizes);
    mbarrier_arrive_warp(&shared->empty[iteration % STAGES]);
    if (iteration + 1 == PING_PONG_STEPS && warpgroup < CONSUMERS - 1) ping_pong_release(warpgroup + 1);
    promote(totals, &step_sums, &scales, n);
  }
}

INLINE void consume(local SharedStorage* shared, const Tensors* tensors, const int warpgroup,
                    const int4 sizes) {
  uint iteration = 0;
  bool spoiled = false;
  if (PING_PONG_STEPS > 0 && warpgroup > 0) ping_pong_wait(warpgroup);
  EACH_WORK_TILE (number) {
    const WorkTile work = work_tile(number, sizes);
    Consumer consumer;
    begin_work_tile(&consumer, tensors, work, warpgroup, sizes);
    WITH_MMA_N (n) multiply_work_tile(&consumer.totals, shared, warpgroup, iteration, n, sizes);
    spoiled |= is_spoiled(&consumer.totals, sizes);
    end_work_tile(&consumer, shared, tensors, work, warpgroup, sizes);
    iteration += K_STEPS;
  }
  mend_outputs(spoiled, tensors, warpgroup, sizes);
}

INLINE void main_loop(local SharedStorage* shared, const Tensors* tensors, const int4 sizes) {
  if (get_local_id(0) < STAGES) {
    mbarrier_init(&shared->full[get_local_id(0)], WARPGROUP);
    mbarrier_init(&shared->empty[get_local_id(0)], CONSUMERS * WARPGROUP / 32);
#if TRANSFORMERS
    mbarrier_init(&shared->copied[get_local_id(0)], WARPGROUP);
#endif
    fence_stores();
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const int warpgroup = warpgroup_index();
  if (warpgroup >= CONSUMERS) {
    SET_REGISTERS(PRODUCER_REGISTERS);
#if TRANSFORMERS
    if (warpgroup >= CONSUMERS + PRODUCERS) {
      transform(shared, tensors, warpgroup - CONSUMERS - PRODUCERS, sizes);
      return;
    }
#endif
    produce(shared, tensors, warpgroup - CONSUMERS, sizes);
  } else {
    SET_REGISTERS(CONSUMER_REGISTERS);
    consume(shared, tensors, warpgroup, sizes);
  }
}
