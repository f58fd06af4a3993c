// The loop of products.h in standard OpenCL C, which lets no team run ahead. The first team also loads.

INLINE void products(local Memory* memory, const Tensors* tensors, const int4 sizes) {
  const int team = my_team();
  int columns = 0;
  WITH_WIDTH (width) columns = width;
  Loader loader;
  loader.source = tensors->source;
  uint turn = 0;
  EACH_JOB (number) {
    const Job job = job_of(number, sizes);
    Sums totals, sums;
    aim(&loader, job.product, job.first_tile, sizes);
    begin(&totals, tensors, job, team);
    ROLLED for (int step = 0; step < STEPS; ++step, ++turn) {
      if (team == 0) {
        Fetched fetched;
        fetch(&fetched, &loader, job.split * STEPS + step, sizes);
        fill(memory, tensors, job, &loader, &fetched, step, turn, sizes);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
      multiply_stage(CARRY ? &sums : &totals, memory, team, step, turn, columns, sizes);
      carry(&totals, &sums, columns);
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    end(&totals, memory, tensors, job, team, sizes);
  }
}
