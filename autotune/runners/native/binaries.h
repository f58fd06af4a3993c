// Keeps built programs as files in a folder, so that the next start need not compile them. A file is the hash
// of a binary, and then the binary. One that is missing, damaged or refused only costs a build.

#ifndef AT_BINARIES_H
#define AT_BINARIES_H

#include <stdio.h>
#include <sys/stat.h>

#include "opencl.h"

enum { AT_MAX_PATH = 4096 };

// FNV-1a. It continues from `hash`, which starts as AT_HASH_START.
#define AT_HASH_START UINT64_C(0xcbf29ce484222325)
static inline uint64_t at_hash(uint64_t hash, const void* data, size_t size) {
  for (size_t i = 0; i < size; ++i) hash = (hash ^ ((const unsigned char*)data)[i]) * UINT64_C(0x100000001b3);
  return hash;
}

// The file for a program on a device and its driver. Returns false if the path is too long.
static inline bool at_binary_path(char path[AT_MAX_PATH], const at_opencl* cl, cl_device_id id,
                                  const char* folder, const char* text, const char* options) {
  static const cl_uint queries[] = {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
  uint64_t hash = at_hash(at_hash(AT_HASH_START, text, strlen(text) + 1), options, strlen(options) + 1);
  for (size_t i = 0; i < sizeof queries / sizeof *queries; ++i) {
    char answer[AT_MAX_TEXT] = "";
    cl->GetDeviceInfo(id, queries[i], sizeof answer - 1, answer, NULL);
    hash = at_hash(hash, answer, strlen(answer) + 1);
  }
  // Apple's driver shows an update only in its platform's version.
  char version[AT_MAX_TEXT] = "";
  cl->GetPlatformInfo(at_platform_of(cl, id), CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
  hash = at_hash(hash, version, strlen(version) + 1);
  return snprintf(path, AT_MAX_PATH, "%s/%016llx.program", folder, (unsigned long long)hash) < AT_MAX_PATH;
}

// A file's size, or -1. It is left at its start.
static inline long at_file_size(FILE* file) {
  const long size = fseek(file, 0, SEEK_END) ? -1 : ftell(file);
  rewind(file);
  return size;
}

// Loads a built program from its file, or gives NULL.
static inline cl_program at_load_binary(const at_opencl* cl, cl_context context, cl_device_id id,
                                        const char* path, const char* options) {
  FILE* file = fopen(path, "rb");
  if (!file) return NULL;
  uint64_t hash = 0;
  const long length = at_file_size(file) - (long)sizeof hash;
  const size_t size = length > 0 ? (size_t)length : 0;
  unsigned char* binary = size ? malloc(size) : NULL;
  cl_program program = NULL;
  if (binary && fread(&hash, sizeof hash, 1, file) && fread(binary, size, 1, file) &&
      hash == at_hash(AT_HASH_START, binary, size)) {
    const unsigned char* binaries[] = {binary};
    program = cl->CreateProgramWithBinary(context, 1, &id, &size, binaries, NULL, NULL);
  }
  if (program && cl->BuildProgram(program, 1, &id, options, NULL, NULL)) {
    cl->ReleaseProgram(program);
    program = NULL;
  }
  free(binary);
  fclose(file);
  return program;
}

// Saves a built program. It has a binary for each device of its context, of which only that of `id` is built.
static inline void at_save_binary(const at_opencl* cl, cl_program program, cl_device_id id,
                                  const char* folder, const char* path) {
  cl_device_id ids[AT_MAX_DEVICES] = {NULL};
  size_t sizes[AT_MAX_DEVICES] = {0}, own = 0, ids_bytes = 0;
  unsigned char* binaries[AT_MAX_DEVICES] = {NULL};
  if (cl->GetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof ids, ids, &ids_bytes)) return;
  const size_t count = ids_bytes / sizeof *ids;
  while (own + 1 < count && ids[own] != id) ++own;
  cl->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL);
  if (!sizes[own] || !(binaries[own] = malloc(sizes[own]))) return;
  mkdir(folder, 0700);
  FILE* file = NULL;
  if (!cl->GetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL) &&
      (file = fopen(path, "wb"))) {
    const uint64_t hash = at_hash(AT_HASH_START, binaries[own], sizes[own]);
    fwrite(&hash, sizeof hash, 1, file);
    fwrite(binaries[own], sizes[own], 1, file);
    fclose(file);
  }
  free(binaries[own]);
}

#endif
