// Runs the network on raw little-endian files, at the input size that fits them, and prints its time.
//
//   cc -O2 example.c bundle_model.c -ldl -o example
//   ./example WEIGHTS INPUT... OUTPUT...
//
// BUNDLE_CACHE   a folder for built programs, verdicts and tuning's winners
// BUNDLE_TUNE    seconds to tune for at the end, which the next run gains from
// BUNDLE_SIZE    the number of the size, from 0, where several fit

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "bundle_model.h"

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

// The size whose inputs are as long as the files. If there is none, reading the files for the first says why.
static int size_for(char** paths) {
  const char* named = getenv("BUNDLE_SIZE");
  if (named) check((unsigned)atoi(named) < BUNDLE_SIZES ? NULL : "BUNDLE_SIZE is the number of no size");
  if (named) return atoi(named);
  int found = -1;
  for (int size = 0; size < BUNDLE_SIZES; ++size) {
    int fitting = 0;
    for (int i = 0; i < BUNDLE_INPUTS; ++i) {
      struct stat file;
      fitting += !stat(paths[i], &file) && (size_t)file.st_size == bundle_sizes[size].inputs[i].bytes;
    }
    if (fitting < BUNDLE_INPUTS) continue;
    check(found < 0 ? NULL : "several sizes fit these files; set BUNDLE_SIZE to the number of one, from 0");
    found = size;
  }
  return found < 0 ? 0 : found;
}

static void* read_tensor(const char* path, const bundle_tensor_info* info) {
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

static void write_tensor(const char* path, const bundle_tensor_info* info, const void* data) {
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
  if (count != 2 + BUNDLE_INPUTS + BUNDLE_OUTPUTS) {
    fprintf(stderr, "usage: %s WEIGHTS, then %d input file(s) and %d output file(s)\n", arguments[0],
            BUNDLE_INPUTS, BUNDLE_OUTPUTS);
    return EXIT_FAILURE;
  }
  const bundle_options options = {
      .weights_path = arguments[1], .cache_folder = getenv("BUNDLE_CACHE"), .size = size_for(arguments + 2)};
  const bundle_size_info* size = &bundle_sizes[options.size];
  const void* inputs[BUNDLE_INPUTS];
  void* outputs[BUNDLE_OUTPUTS];
  for (int i = 0; i < BUNDLE_INPUTS; ++i) inputs[i] = read_tensor(arguments[2 + i], &size->inputs[i]);
  for (int i = 0; i < BUNDLE_OUTPUTS; ++i) outputs[i] = allocate(size->outputs[i].bytes);

  bundle_model* model;
  const double start = milliseconds();
  check(bundle_open_with(&model, &options));
  const bundle_status status = bundle_status_of(model);
  if (status.warning) printf("Warning: %s.\n", status.warning);
  if (!bundle_is_tuned_device(model))
    printf("%s (%s) runs kernels that were chosen for another device or driver.\n", status.device,
           status.driver);
  printf("Plan: %s. Verdict: %s.\n", status.plan, status.verdict);
  check(bundle_run(model, inputs, outputs));
  const double first = milliseconds();
  check(bundle_run(model, inputs, outputs));
  printf("The first result took %.0f ms, and the next %.3f ms.\n", first - start, milliseconds() - first);
  if (getenv("BUNDLE_TUNE")) {
    int finished;
    check(bundle_tune(model, atof(getenv("BUNDLE_TUNE")), &finished));
    puts(finished ? "Tuning has finished." : "Tuning can go on.");
  }
  bundle_close(model);

  for (int i = 0; i < BUNDLE_OUTPUTS; ++i) {
    write_tensor(arguments[2 + BUNDLE_INPUTS + i], &size->outputs[i], outputs[i]);
    free(outputs[i]);
  }
  for (int i = 0; i < BUNDLE_INPUTS; ++i) free((void*)inputs[i]);
  return EXIT_SUCCESS;
}
