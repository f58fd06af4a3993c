// The files of a cache folder: built programs, so that the next start need not compile them, and small
// records. A file is a hash of its name and contents, and then the contents. A damaged one counts as missing.

#ifndef AT_BINARIES_H
#define AT_BINARIES_H

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "opencl.h"

enum { AT_MAX_PATH = 4096 };

// FNV-1a. It continues from `hash`, which starts as AT_HASH_START.
#define AT_HASH_START UINT64_C(0xcbf29ce484222325)
static inline uint64_t at_hash(uint64_t hash, const void* data, size_t size) {
  for (size_t i = 0; i < size; ++i) hash = (hash ^ ((const unsigned char*)data)[i]) * UINT64_C(0x100000001b3);
  return hash;
}

// The file for a key on a device and its driver. Returns false without a folder, or if the path is too long.
static inline bool at_cache_path(char path[AT_MAX_PATH], const at_opencl* cl, cl_device_id id,
                                 const char* folder, uint64_t key, const char* suffix) {
  static const cl_uint queries[] = {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
  uint64_t hash = at_hash(AT_HASH_START, &key, sizeof key);
  for (size_t i = 0; i < sizeof queries / sizeof *queries; ++i) {
    char answer[AT_MAX_TEXT] = "";
    cl->GetDeviceInfo(id, queries[i], sizeof answer - 1, answer, NULL);
    hash = at_hash(hash, answer, strlen(answer) + 1);
  }
  // Apple's driver shows an update only in its platform's version.
  char version[AT_MAX_TEXT] = "";
  cl->GetPlatformInfo(at_platform_of(cl, id), CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
  hash = at_hash(hash, version, strlen(version) + 1);
  return folder && *folder &&
         snprintf(path, AT_MAX_PATH, "%s/%016llx.%s", folder, (unsigned long long)hash, suffix) < AT_MAX_PATH;
}

static inline uint64_t at_file_hash(const char* path, const void* data, size_t size) {
  const char* name = strrchr(path, '/');
  return at_hash(at_hash(AT_HASH_START, name, strlen(name)), data, size);
}

// A file's contents, for the caller to free, or NULL.
static inline unsigned char* at_load_file(const char* path, size_t* size) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  uint64_t hash = 0;
  struct stat about;
  const bool fits = !fstat(file, &about) && about.st_size > (off_t)sizeof hash && about.st_size < INT32_MAX;
  *size = fits ? (size_t)about.st_size - sizeof hash : 0;
  unsigned char* data = fits ? malloc(*size) : NULL;
  const struct iovec parts[] = {{&hash, sizeof hash}, {data, *size}};
  const bool ok = data && readv(file, parts, 2) == about.st_size && hash == at_file_hash(path, data, *size);
  close(file);
  if (!ok) free(data);
  return ok ? data : NULL;
}

// Overwrites a file in one call, so a process that dies leaves a small one whole. A `durable` file also
// outlasts a restart of the machine.
static inline bool at_save_file(const char* path, void* data, size_t size, bool durable) {
  const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return false;
  uint64_t hash = at_file_hash(path, data, size);
  const struct iovec parts[] = {{&hash, sizeof hash}, {data, size}};
  const ssize_t length = (ssize_t)(sizeof hash + size);
  const bool ok = writev(file, parts, 2) == length && !ftruncate(file, length) && !(durable && fsync(file));
  return !close(file) && ok;
}

// Loads a built program from its file, or gives NULL.
static inline cl_program at_load_binary(const at_opencl* cl, cl_context context, cl_device_id id,
                                        const char* path, const char* options) {
  size_t size = 0;
  unsigned char* binary = at_load_file(path, &size);
  const unsigned char* binaries[] = {binary};
  cl_program program =
      binary ? cl->CreateProgramWithBinary(context, 1, &id, &size, binaries, NULL, NULL) : NULL;
  if (program && cl->BuildProgram(program, 1, &id, options, NULL, NULL)) {
    cl->ReleaseProgram(program);
    program = NULL;
  }
  free(binary);
  return program;
}

// Saves a built program. It has a binary for each device of its context, of which only that of `id` is built.
static inline void at_save_binary(const at_opencl* cl, cl_program program, cl_device_id id,
                                  const char* path) {
  cl_device_id ids[AT_MAX_DEVICES] = {NULL};
  size_t sizes[AT_MAX_DEVICES] = {0}, own = 0, ids_bytes = 0;
  unsigned char* binaries[AT_MAX_DEVICES] = {NULL};
  if (cl->GetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof ids, ids, &ids_bytes)) return;
  const size_t count = ids_bytes / sizeof *ids;
  while (own + 1 < count && ids[own] != id) ++own;
  cl->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL);
  if (!sizes[own] || !(binaries[own] = malloc(sizes[own]))) return;
  if (!cl->GetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL))
    at_save_file(path, binaries[own], sizes[own], false);
  free(binaries[own]);
}

#endif
