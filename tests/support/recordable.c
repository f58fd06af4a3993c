// An OpenCL library that gives a device Qualcomm's recordable queues in the place of its other extensions. It
// is linked to the real loader, which answers for the functions that are not here. A launch that is not
// replayed is slow.
//
// RECORDABLE_MOST   the most launches in a recording. Further ones are dropped with no error.
// RECORDABLE_LOG    a file that gets a line for each replay
// RECORDABLE_WRONG  if set, a replay leaves out its first launch

#define _GNU_SOURCE
#include <stdio.h>
#include <unistd.h>

#include "opencl.h"

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { ROOM = 256, INVALID_OPERATION = -59 };

typedef struct {
  cl_uint count;
  struct Launch {
    cl_kernel kernel;
    cl_uint dimensions;
    size_t global[3], local[3];
  } launches[ROOM];
} Recording;

static cl_command_queue recordable;
static Recording* open_recording;

static cl_uint most(void) { return getenv("RECORDABLE_MOST") ? atoi(getenv("RECORDABLE_MOST")) : ROOM; }

cl_int clGetDeviceInfo(cl_device_id device, cl_uint query, size_t room, void* value, size_t* size) {
  static const char extensions[] = "cl_qcom_recordable_queues";
  if (query == 0x41DE && room == sizeof(cl_uint)) return *(cl_uint*)value = most(), 0;
  if (query != CL_DEVICE_EXTENSIONS) return REAL(clGetDeviceInfo)(device, query, room, value, size);
  if (size) *size = sizeof extensions;
  if (value) snprintf(value, room, "%s", extensions);
  return 0;
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_ulong properties,
                                      cl_int* code) {
  const bool records = properties == 1 << 30;
  cl_command_queue queue = REAL(clCreateCommandQueue)(context, device, records ? 0 : properties, code);
  if (records) recordable = queue;
  return queue;
}

cl_int clReleaseCommandQueue(cl_command_queue queue) {
  if (queue == recordable) recordable = NULL;
  return REAL(clReleaseCommandQueue)(queue);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offset, const size_t* global, const size_t* local, cl_uint waits,
                              const cl_event* wait_for, cl_event* event) {
  if (queue != recordable) {
    usleep(5000);
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, waits, wait_for,
                                        event);
  }
  if (!open_recording || offset || waits || event) return INVALID_OPERATION;
  if (open_recording->count == most()) return 0;
  struct Launch* launch = &open_recording->launches[open_recording->count++];
  launch->kernel = kernel, launch->dimensions = dimensions;
  memcpy(launch->global, global, dimensions * sizeof *global);
  memcpy(launch->local, local, dimensions * sizeof *local);
  return 0;
}

static Recording* begin(cl_command_queue queue, cl_int* code) {
  *code = queue == recordable && !open_recording ? 0 : INVALID_OPERATION;
  return *code ? NULL : (open_recording = calloc(1, sizeof(Recording)));
}

static cl_int end(Recording* recording) {
  if (recording != open_recording) return INVALID_OPERATION;
  open_recording = NULL;
  return 0;
}

static cl_int release(Recording* recording) { return free(recording), 0; }

static cl_int replay(cl_command_queue queue, Recording* recording, size_t arguments, const void* a,
                     size_t offsets, const void* b, size_t globals, const void* c, size_t locals,
                     const void* d, cl_uint waits, const cl_event* wait_for, cl_event* event) {
  if (queue == recordable || recording == open_recording) return INVALID_OPERATION;
  if (arguments || a || offsets || b || globals || c || locals || d || waits || wait_for || event)
    return INVALID_OPERATION;
  FILE* log = fopen(getenv("RECORDABLE_LOG"), "a");
  fprintf(log, "%u\n", recording->count);
  fclose(log);
  for (cl_uint i = getenv("RECORDABLE_WRONG") != NULL; i < recording->count; ++i) {
    const struct Launch* one = &recording->launches[i];
    REAL(clEnqueueNDRangeKernel)(queue, one->kernel, one->dimensions, NULL, one->global, one->local, 0, NULL,
                                 NULL);
  }
  return 0;
}

void* clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char* name) {
  if (!strcmp(name, "clNewRecordingQCOM")) return begin;
  if (!strcmp(name, "clEndRecordingQCOM")) return end;
  if (!strcmp(name, "clReleaseRecordingQCOM")) return release;
  return strcmp(name, "clEnqueueRecordingQCOM") ? NULL : replay;
}
