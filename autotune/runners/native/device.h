// An open device: its queue, the programs built for it, and the last failure.
//
// A function that returns false or NULL has failed, and has set the device's `status` and `reason`.

#ifndef AT_DEVICE_H
#define AT_DEVICE_H

#include <stdarg.h>

#include "binaries.h"
#include "wire.h"

// The numbers are part of the runner's protocol.
typedef enum {
  AT_OK,
  AT_INVALID,
  AT_BUILD_FAILED,
  AT_CRASHED,
  AT_TIMED_OUT,
  AT_INTERRUPTED,
  AT_REFUSED  // The request made no sense, or there is no device.
} at_status;

enum { AT_MAX_PROGRAMS = 256 };

typedef struct at_cached_program {
  struct at_cached_program* next;
  char *text, *options;
  cl_program program;
} at_cached_program;

typedef struct {
  at_opencl cl;
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  at_cached_program* programs;  // The most recently used comes first.
  char* binaries_folder;        // Where built programs are kept, or NULL.
  at_status status;
  char reason[AT_MAX_TEXT];
} at_device;

#ifdef __GNUC__
__attribute__((format(printf, 3, 4)))
#endif
static inline bool
at_fail(at_device* device, at_status status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(device->reason, sizeof device->reason, format, values);
  va_end(values);
  device->status = status;
  return false;
}

static inline bool at_no_memory(at_device* device) {
  return at_fail(device, AT_INTERRUPTED, "the host is out of memory");
}

// Fails with `status` unless `code` is success. Running out of memory says nothing about a Plan, since
// another program may hold it.
static inline bool at_check(at_device* device, at_status status, const char* function, cl_int code) {
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY) {
    return at_fail(device, AT_INTERRUPTED, "%s ran out of memory", function);
  }
  return code == 0 || at_fail(device, status, "%s failed with error %d", function, (int)code);
}

// Calls an OpenCL function that returns an error code, and fails with `status` unless that is success.
#define AT_CALL(device, status, name, ...) \
  at_check(device, status, "cl" #name, (device)->cl.name(__VA_ARGS__))

static inline bool at_finish(at_device* device) { return AT_CALL(device, AT_CRASHED, Finish, device->queue); }

static inline cl_ulong at_type_of(const at_opencl* cl, cl_device_id id) {
  cl_ulong type = 0;
  cl->GetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
  return type;
}

// Whether a device's answer to a query contains `part`.
static inline bool at_mentions(const at_opencl* cl, cl_device_id id, cl_uint query, const char* part) {
  char text[AT_MAX_TEXT] = "";
  cl->GetDeviceInfo(id, query, sizeof text - 1, text, NULL);
  return strstr(text, part) != NULL;
}

static inline bool at_find_opencl(at_device* device) {
  return at_load_opencl(&device->cl) ||
         at_fail(device, AT_REFUSED,
                 "no OpenCL 1.2 library with a platform was found; install the GPU's driver, or set "
                 "AUTOTUNE_OPENCL_LIBRARY to its path, which for autotune's cpu extra is "
                 "lib/libintelocl.so in its Python environment; to tune over adb or ssh, the variable is "
                 "AUTOTUNE_REMOTE_OPENCL_LIBRARY");
}

static inline bool at_open(at_device* device, cl_device_id id, cl_ulong queue_properties) {
  cl_int code = 0;
  device->id = id;
  device->context = device->cl.CreateContext(NULL, 1, &id, NULL, NULL, &code);
  if (!at_check(device, AT_REFUSED, "clCreateContext", code)) return false;
  device->queue = device->cl.CreateCommandQueue(device->context, id, queue_properties, &code);
  return at_check(device, AT_REFUSED, "clCreateCommandQueue", code);
}

// Frees a list of cached programs. Kernels that were made from them stay valid.
static inline void at_free_programs(at_device* device, at_cached_program** list) {
  for (at_cached_program* cached; (cached = *list); free(cached)) {
    *list = cached->next;
    if (cached->program) device->cl.ReleaseProgram(cached->program);
    free(cached->text);
    free(cached->options);
  }
}

static inline void at_close(at_device* device) {
  if (device->queue) device->cl.Finish(device->queue);
  at_free_programs(device, &device->programs);
  if (device->queue) device->cl.ReleaseCommandQueue(device->queue);
  if (device->context) device->cl.ReleaseContext(device->context);
  free(device->binaries_folder);
  device->binaries_folder = NULL;
  device->queue = NULL;
  device->context = NULL;
}

static inline bool at_fail_with_log(at_device* device, cl_program program, cl_int code) {
  size_t size = 0;
  device->cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char* log = calloc(size + 1, 1);
  if (!log) return at_no_memory(device);
  device->cl.GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  // Warnings may come first, so the reason is the first line with an error.
  const char* line = strstr(log, "error");
  while (line && line > log && line[-1] != '\n') --line;
  line = line ? line : log + strspn(log, " \r\n");
  at_check(device, AT_BUILD_FAILED, "clBuildProgram", code);
  if (*line) at_fail(device, device->status, "%.*s", (int)strcspn(line, "\r\n"), line);
  free(log);
  return false;
}

static inline bool at_compile(at_device* device, at_cached_program* cached) {
  // A simulator claims to be every kind of device. Oclgrind cannot run `restrict` in an inlined function.
  const cl_ulong both = CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU;
  const bool simulated = (at_type_of(&device->cl, device->id) & both) == both;
  const char* parts[] = {"#define restrict\n", cached->text};
  cl_int code = 0;
  cached->program =
      device->cl.CreateProgramWithSource(device->context, 1 + simulated, parts + !simulated, NULL, &code);
  if (!at_check(device, AT_BUILD_FAILED, "clCreateProgramWithSource", code)) return false;
  code = device->cl.BuildProgram(cached->program, 1, &device->id, cached->options, NULL, NULL);
  return code == 0 || at_fail_with_log(device, cached->program, code);
}

// From now on, built programs are looked for in this folder and saved there. NULL ends that.
static inline bool at_keep_programs(at_device* device, const char* folder) {
  if (folder) mkdir(folder, 0700);
  free(device->binaries_folder);
  device->binaries_folder = folder ? at_copy(at_text(folder)) : NULL;
  return !folder || device->binaries_folder || at_no_memory(device);
}

static inline bool at_load_or_compile(at_device* device, at_cached_program* cached) {
  const at_opencl* cl = &device->cl;
  const uint64_t key = at_hash(at_hash(AT_HASH_START, cached->text, strlen(cached->text) + 1),
                               cached->options, strlen(cached->options));
  char path[AT_MAX_PATH];
  const bool kept = at_cache_path(path, cl, device->id, device->binaries_folder, key, "program");
  if (kept && (cached->program = at_load_binary(cl, device->context, device->id, path, cached->options)))
    return true;
  if (!at_compile(device, cached)) return false;
  if (kept) at_save_binary(cl, cached->program, device->id, path);
  return true;
}

// Two spans as one string, for the caller to free.
static inline char* at_join(at_span first, at_span second) {
  char* joined = calloc(first.size + second.size + 1, 1);
  if (!joined) return NULL;
  memcpy(joined, first.data, first.size);
  memcpy(joined + first.size, second.data, second.size);
  return joined;
}

// What goes before a program's own options. Some compilers print warnings to the terminal. Rusticl falls back
// to an older OpenCL C, without `static`, on a GPU that misses one of the minimum limits of 1.2.
static inline const char* at_driver_options(const at_device* device) {
  const bool older = at_mentions(&device->cl, device->id, CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.0") ||
                     at_mentions(&device->cl, device->id, CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.1");
  return older ? "-w -cl-std=CL1.2 " : "-w ";
}

// Builds a program, or finds it in the device's cache of recently used ones. The cache owns it.
static inline cl_program at_build(at_device* device, at_span preamble, at_span source, at_span options) {
  at_cached_program* cached = calloc(1, sizeof *cached);
  if (!cached || !(cached->text = at_join(preamble, source)) ||
      !(cached->options = at_join(at_text(at_driver_options(device)), options))) {
    at_free_programs(device, &cached);
    at_no_memory(device);
    return NULL;
  }

  at_cached_program** link = &device->programs;
  for (int kept = 1;
       *link && (strcmp((*link)->text, cached->text) || strcmp((*link)->options, cached->options));) {
    link = &(*link)->next;
    if (++kept > AT_MAX_PROGRAMS) at_free_programs(device, link);
  }
  if (*link) {
    at_free_programs(device, &cached);
    cached = *link;
    *link = cached->next;
  } else if (!at_load_or_compile(device, cached)) {
    at_free_programs(device, &cached);
    return NULL;
  }
  cached->next = device->programs;
  device->programs = cached;
  return cached->program;
}

#endif
