// Layers that are recorded once and then enqueued together, through cl_khr_command_buffer.

#ifndef AT_REPLAY_H
#define AT_REPLAY_H

#include "layer.h"

// Fewer launches in a row are not worth a command buffer.
enum { AT_MIN_RECORDED = 8 };

typedef struct _cl_command_buffer_khr* at_command_buffer;

typedef struct {
  at_command_buffer (*create)(cl_uint, const cl_command_queue*, const cl_ulong*, cl_int*);
  cl_int (*record)(at_command_buffer, cl_command_queue, const cl_ulong*, cl_kernel, cl_uint, const size_t*,
                   const size_t*, const size_t*, cl_uint, const cl_uint*, cl_uint*, void*);
  cl_int (*finalize)(at_command_buffer), (*release)(at_command_buffer);
  cl_int (*enqueue)(cl_uint, cl_command_queue*, at_command_buffer, AT_EVENTS);
} at_command_buffers;

// A command buffer or NULL, and the layers that it holds.
typedef struct {
  at_command_buffer buffer;
  size_t layers;
} at_replay;

static inline bool at_find_in_extension(at_device* device, const char* name, void* function) {
  cl_platform_id platform = NULL;
  device->cl.GetDeviceInfo(device->id, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
  void* found = device->cl.GetExtensionFunctionAddressForPlatform(platform, name);
  memcpy(function, &found, sizeof found);
  return found != NULL;
}

// Whether the device has the extension.
static inline bool at_find_command_buffers(at_device* device, at_command_buffers* found) {
  size_t size = 0;
  device->cl.GetDeviceInfo(device->id, CL_DEVICE_EXTENSIONS, 0, NULL, &size);
  char* names = calloc(size + 1, 1);
  if (names) device->cl.GetDeviceInfo(device->id, CL_DEVICE_EXTENSIONS, size, names, NULL);
  const bool listed = names && strstr(names, "cl_khr_command_buffer");
  free(names);
  return listed && device->cl.GetExtensionFunctionAddressForPlatform &&
         at_find_in_extension(device, "clCreateCommandBufferKHR", &found->create) &&
         at_find_in_extension(device, "clCommandNDRangeKernelKHR", &found->record) &&
         at_find_in_extension(device, "clFinalizeCommandBufferKHR", &found->finalize) &&
         at_find_in_extension(device, "clReleaseCommandBufferKHR", &found->release) &&
         at_find_in_extension(device, "clEnqueueCommandBufferKHR", &found->enqueue);
}

// Records the layers' calls with the arguments that they have now. It gives no buffer if they are too few, or
// if the driver refuses one.
static inline at_replay at_record_layers(const at_command_buffers* api, const at_layer* layers,
                                         size_t count) {
  size_t launches = 0;
  for (size_t i = 0; i < count; ++i) launches += layers[i].plan.stages[AT_EACH_CALL].count;
  if (launches < AT_MIN_RECORDED) return (at_replay){NULL, 0};
  cl_int code = 0;
  at_command_buffer buffer = api->create(1, &layers->session->device.queue, NULL, &code);
  if (code) return (at_replay){NULL, 0};
  // Early revisions of the extension order commands only by their sync points, even on an in-order queue.
  cl_uint waits = 0, previous = 0, own = 0;
  for (const at_layer* layer = layers; layer < layers + count; ++layer) {
    const struct at_stage* stage = &layer->plan.stages[AT_EACH_CALL];
    for (size_t i = 0; !code && i < stage->count; ++i, waits = 1, previous = own) {
      const at_launch* launch = &stage->launches[i];
      code = api->record(buffer, NULL, NULL, launch->kernel, (cl_uint)launch->dimensions, NULL,
                         launch->global, launch->local, waits, waits ? &previous : NULL, &own, NULL);
    }
  }
  if (!code && !api->finalize(buffer)) return (at_replay){buffer, count};
  api->release(buffer);
  return (at_replay){NULL, 0};
}

#endif
