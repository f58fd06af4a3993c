// Opens a bundle named `net`, and tunes it for as many seconds as its argument says. It prints the
// milliseconds of the opening, the microseconds of one call on tensors that stay on the device, and the Plan.

#include "net_model.c"  // For the runtime's buffers and clock.

enum { SAMPLES = 9, SAMPLE_NANOSECONDS = 20000000 };

static void check(const char* failure) {
  if (failure) fprintf(stderr, "%s\n", failure), exit(EXIT_FAILURE);
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int count, char** arguments) {
  net_model* model;
  const uint64_t start = wall_clock();
  check(net_open(&model, "net.weights", "cache", NULL));
  const double open_ms = 1e-6 * (double)(wall_clock() - start);

  at_device* device = &model->self.session.device;
  cl_mem input = at_new_buffer(device, net_inputs[0].bytes),
         output = at_new_buffer(device, net_outputs[0].bytes);
  check(at_fill(device, input, 0, net_inputs[0].bytes, 0x3c) ? NULL : device->reason);
  double calls_us[SAMPLES];
  for (int sample = 0, calls = 1; sample < SAMPLES; ++sample) {
    const uint64_t before = wall_clock();
    for (int call = 0; call < calls; ++call) check(net_enqueue(model, &input, &output));
    check(at_finish(device) ? NULL : device->reason);
    calls_us[sample] = 1e-3 * (double)(wall_clock() - before) / calls;
    calls = 1 + (int)(1e-3 * SAMPLE_NANOSECONDS / calls_us[sample]);
  }
  qsort(calls_us, SAMPLES, sizeof *calls_us, ascending);

  if (count > 1) check(net_tune(model, atof(arguments[1]), NULL));
  printf("%f %f %s\n", open_ms, calls_us[SAMPLES / 2], net_status_of(model).plan);
  at_release(device, &input), at_release(device, &output);
  net_close(model);
  return EXIT_SUCCESS;
}
