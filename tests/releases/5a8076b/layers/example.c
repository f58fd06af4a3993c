// Runs each layer on random numbers, and prints its time.
//
//   cc -O2 example.c net_layers.c -ldl -o example

#define _POSIX_C_SOURCE 200809L

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "net_layers.h"

enum { PASSES = 5 };

static void check(const char* failure) {
  if (!failure) return;
  fprintf(stderr, "%s\n", failure);
  exit(EXIT_FAILURE);
}

// Floats, halves or bfloat16 between -1/2 and 1/2.
static void* noise(size_t bytes, size_t element_bytes) {
  void* data = malloc(bytes);
  check(data ? NULL : "out of memory");
  for (size_t i = 0; i < bytes / element_bytes; ++i) {
    if (element_bytes == 2) {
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

static void run(net_session* session, net_layer layer) {
  const net_layer_info* info = &net_layers[layer];
  void* x = noise(info->input_bytes, info->element_bytes);
  void* weights = noise(info->weights_bytes, info->element_bytes);
  void* bias = noise(info->bias_bytes, info->element_bytes);
  void* y = noise(info->output_bytes, info->element_bytes);

  net_conv* conv;
  net_buffer input, output;
  check(net_create(&conv, session, layer));
  check(net_set_weights(conv, weights, bias));
  check(net_allocate(session, &input, info->input_bytes));
  check(net_allocate(session, &output, info->output_bytes));

  check(net_write(session, input, x, info->input_bytes));
  check(net_enqueue(conv, input, output, NET_RELU));
  check(net_read(session, output, y, info->output_bytes));

  const double start = microseconds();
  for (int pass = 0; pass < PASSES; ++pass) check(net_enqueue(conv, input, output, NET_RELU));
  check(net_finish(session));
  printf("%-32s %10.1f us\n", info->name, (microseconds() - start) / PASSES);

  net_release(session, input);
  net_release(session, output);
  net_destroy(conv);
  free(x), free(weights), free(bias), free(y);
}

int main(void) {
  net_session* session;
  check(net_open(&session, NULL));
  if (!net_is_tuned_device(session)) puts("These kernels were chosen for another device or driver.");
  for (int layer = 0; layer < NET_LAYERS; ++layer) run(session, (net_layer)layer);
  net_close(session);
  return EXIT_SUCCESS;
}
