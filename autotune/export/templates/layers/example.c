// Runs each layer on random numbers, and prints its time. If BUNDLE_CACHE names a folder, built programs and
// verdicts are kept there, and it then tunes for BUNDLE_TUNE seconds.
//
//   cc -O2 example.c bundle_layers.c -ldl -o example

#define _POSIX_C_SOURCE 200809L

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bundle_layers.h"

enum { PASSES = 5 };

static void check(const char* failure) {
  if (!failure) return;
  fprintf(stderr, "%s\n", failure);
  exit(EXIT_FAILURE);
}

// Floats, halves or bfloat16 between -1/2 and 1/2, or small bytes.
static void* noise(size_t bytes, size_t element_bytes) {
  void* data = malloc(bytes);
  check(data ? NULL : "out of memory");
  for (size_t i = 0; i < bytes / element_bytes; ++i) {
    if (element_bytes == 1) {
      ((uint8_t*)data)[i] = (uint8_t)(rand() % 64);
    } else if (element_bytes == 2) {
      ((uint16_t*)data)[i] = (uint16_t)((rand() & 0x8fff) | 0x2000);
    } else {
      ((float*)data)[i] = (float)(rand() % 2001 - 1000) / 2000;
    }
  }
  return data;
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static void run(bundle_session* session, bundle_layer layer) {
  const bundle_layer_info* info = &bundle_layers[layer];
  void* x = noise(info->input_bytes, info->element_bytes);
  void* weights = noise(info->weights_bytes, info->element_bytes);
  void* bias = noise(info->bias_bytes, info->element_bytes);
  void* y = noise(info->output_bytes, info->element_bytes);

  bundle_conv* conv;
  bundle_buffer input, residual, output;
  check(bundle_create(&conv, session, layer));
  if (bundle_status_of(session).warning) printf("Warning: %s.\n", bundle_status_of(session).warning);
  if (strcmp(info->precision, "int8")) {
    check(bundle_set_weights(conv, weights, bias));
  } else {
    const bundle_quantization quantization = {0.02f, 0, 0.05f, 0, 0.05f, 0};
    float* scales = bias;
    for (int filter = 0; filter < info->out_channels; ++filter) scales[filter] = 1e-3f;
    check(bundle_set_quantized_weights(conv, weights, scales, NULL, &quantization));
  }
  check(bundle_allocate(session, &input, info->input_bytes));
  check(bundle_allocate(session, &residual, info->output_bytes));
  check(bundle_allocate(session, &output, info->output_bytes));

  check(bundle_write(session, input, x, info->input_bytes));
  check(bundle_write(session, residual, y, info->output_bytes));
  check(bundle_enqueue_fused(conv, input, residual, output, BUNDLE_RELU, 0.1f));
  check(bundle_read(session, output, y, info->output_bytes));

  const double start = microseconds();
  for (int pass = 0; pass < PASSES; ++pass)
    check(bundle_enqueue_fused(conv, input, residual, output, BUNDLE_RELU, 0.1f));
  check(bundle_finish(session));
  printf("%-32s %10.1f us\n", info->name, (microseconds() - start) / PASSES);

  bundle_release(session, input);
  bundle_release(session, residual);
  bundle_release(session, output);
  bundle_destroy(conv);
  free(x), free(weights), free(bias), free(y);
}

int main(void) {
  bundle_session* session;
  check(bundle_open(&session, NULL));
  check(bundle_keep_programs(session, getenv("BUNDLE_CACHE")));
  const bundle_status status = bundle_status_of(session);
  if (!bundle_is_tuned_device(session))
    printf("%s (%s) runs kernels that were chosen for another device or driver.\n", status.device,
           status.driver);
  for (int layer = 0; layer < BUNDLE_LAYERS; ++layer) run(session, (bundle_layer)layer);
  if (getenv("BUNDLE_TUNE")) check(bundle_tune(session, atof(getenv("BUNDLE_TUNE")), NULL));
  bundle_close(session);
  return EXIT_SUCCESS;
}
