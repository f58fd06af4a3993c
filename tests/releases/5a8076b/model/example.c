// Runs the network on raw little-endian files, and prints its time. If NET_CACHE names a folder, built
// programs are kept there.
//
//   cc -O2 example.c net_model.c -ldl -o example
//   ./example WEIGHTS INPUT... OUTPUT...

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "net_model.h"

static void check(const char* failure) {
  if (!failure) return;
  fprintf(stderr, "%s\n", failure);
  exit(EXIT_FAILURE);
}

static void* allocate(size_t bytes) {
  void* data = malloc(bytes);
  check(data ? NULL : "out of memory");
  return data;
}

static void* read_tensor(const char* path, const net_tensor_info* info) {
  void* data = allocate(info->bytes);
  FILE* file = fopen(path, "rb");
  if (!file || !fread(data, info->bytes, 1, file) || fgetc(file) != EOF) {
    fprintf(stderr, "%s must be a file of %zu bytes: %s, %s of %s\n", path, info->bytes, info->name,
            info->shape, info->type);
    exit(EXIT_FAILURE);
  }
  fclose(file);
  return data;
}

static void write_tensor(const char* path, const net_tensor_info* info, const void* data) {
  FILE* file = fopen(path, "wb");
  if (!file || !fwrite(data, info->bytes, 1, file) || fclose(file)) {
    perror(path);
    exit(EXIT_FAILURE);
  }
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int main(int count, char** arguments) {
  if (count != 2 + NET_INPUTS + NET_OUTPUTS) {
    fprintf(stderr, "usage: %s WEIGHTS, then %d input file(s) and %d output file(s)\n", arguments[0],
            NET_INPUTS, NET_OUTPUTS);
    return EXIT_FAILURE;
  }
  const void* inputs[NET_INPUTS];
  void* outputs[NET_OUTPUTS];
  for (int i = 0; i < NET_INPUTS; ++i) inputs[i] = read_tensor(arguments[2 + i], &net_inputs[i]);
  for (int i = 0; i < NET_OUTPUTS; ++i) outputs[i] = allocate(net_outputs[i].bytes);

  net_model* model;
  const double start = milliseconds();
  check(net_open(&model, arguments[1], getenv("NET_CACHE"), NULL));
  if (!net_is_tuned_device(model)) puts("These kernels were chosen for another device or driver.");
  check(net_run(model, inputs, outputs));
  const double first = milliseconds();
  check(net_run(model, inputs, outputs));
  printf("The first result took %.0f ms, and the next %.3f ms.\n", first - start, milliseconds() - first);
  net_close(model);

  for (int i = 0; i < NET_OUTPUTS; ++i) {
    write_tensor(arguments[2 + NET_INPUTS + i], &net_outputs[i], outputs[i]);
    free(outputs[i]);
  }
  for (int i = 0; i < NET_INPUTS; ++i) free((void*)inputs[i]);
  return EXIT_SUCCESS;
}
