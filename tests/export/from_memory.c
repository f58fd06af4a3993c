// An app that has its weights in memory, as Android's assets are, and frees them once the model is open. It runs
// the second size on the file `x` and writes `y`, and on the way it makes some mistakes.

#include <stdio.h>
#include <stdlib.h>

#include "net_model.h"

static void say(const char* failure) { puts(failure ? failure : "ok"); }

static unsigned char* read_whole(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  fseek(file, 0, SEEK_END);
  unsigned char* data = malloc(*size = (size_t)ftell(file));
  rewind(file);
  if (!fread(data, *size, 1, file)) abort();
  fclose(file);
  return data;
}

static void refused(net_options options) {
  net_model* model;
  say(net_open_with(&model, &options));
  if (!net_run(model, NULL, NULL) || !net_tune(model, 1, NULL) || net_is_tuned_device(model)) abort();
  say(net_status_of(model).verdict);
  net_close(model);
}

int main(void) {
  size_t bytes, input_bytes;
  unsigned char *weights = read_whole("net.weights", &bytes), *x = read_whole("x", &input_bytes);
  refused((net_options){.weights = weights, .weights_bytes = bytes, .size = NET_SIZES});
  refused((net_options){.weights = weights, .weights_bytes = 4});
  weights[bytes / 2] ^= 1;
  refused((net_options){.weights = weights, .weights_bytes = bytes});
  weights[bytes / 2] ^= 1;

  net_model* model;
  say(net_open_with(&model, &(net_options){.weights = weights, .weights_bytes = bytes, .size = 1}));
  free(weights);
  const size_t output_bytes = net_sizes[1].outputs[0].bytes;
  void* y = malloc(output_bytes);
  say(net_run(model, (const void*[]){x}, (void*[]){y}));
  say(net_tune(model, 1, NULL));
  net_close(model);

  FILE* file = fopen("y", "wb");
  fwrite(y, output_bytes, 1, file);
  fclose(file);
  free(x), free(y);
  return 0;
}
