// Layers that are recorded once and then enqueued together, through cl_khr_command_buffer or else
// Qualcomm's cl_qcom_recordable_queues.

#ifndef AT_REPLAY_H
#define AT_REPLAY_H

#include "layer.h"

// Fewer launches in a row are not worth a command buffer.
enum { AT_MIN_RECORDED = 8 };

// CL_QUEUE_RECORDABLE_QCOM, and the query for the most launches in a recording.
enum { AT_RECORDABLE = 1 << 30, AT_RECORDABLE_QUEUE_MAX_SIZE = 0x41DE };

// A cl_command_buffer_khr or a cl_recording_qcom.
typedef struct at_opaque_commands* at_command_buffer;

typedef struct {
  bool is_qualcomm;
  cl_int (*finalize)(at_command_buffer), (*release)(at_command_buffer);
  // Khronos's alone.
  at_command_buffer (*create)(cl_uint, const cl_command_queue*, const cl_ulong*, cl_int*);
  cl_int (*record)(at_command_buffer, cl_command_queue, const cl_ulong*, cl_kernel, cl_uint, const size_t*,
                   const size_t*, const size_t*, cl_uint, const cl_uint*, cl_uint*, void*);
  cl_int (*enqueue)(cl_uint, cl_command_queue*, at_command_buffer, AT_EVENTS);
  // Qualcomm's alone. A replay takes lists of updates: to arguments, offsets, global sizes and local sizes.
  at_command_buffer (*begin)(cl_command_queue, cl_int*);
  cl_int (*replay)(cl_command_queue, at_command_buffer, size_t, const void*, size_t, const void*, size_t,
                   const void*, size_t, const void*, AT_EVENTS);
} at_command_buffers;

// A command buffer or NULL, and the layers that it holds.
typedef struct {
  at_command_buffer buffer;
  size_t layers;
} at_replay;

static inline bool at_find_in_extension(at_device* device, const char* name, void* function) {
  void* found =
      device->cl.GetExtensionFunctionAddressForPlatform(at_platform_of(&device->cl, device->id), name);
  memcpy(function, &found, sizeof found);
  return found != NULL;
}

// Whether the device has either extension.
static inline bool at_find_command_buffers(at_device* device, at_command_buffers* found) {
  size_t size = 0;
  device->cl.GetDeviceInfo(device->id, CL_DEVICE_EXTENSIONS, 0, NULL, &size);
  char* names = calloc(size + 1, 1);
  if (names) device->cl.GetDeviceInfo(device->id, CL_DEVICE_EXTENSIONS, size, names, NULL);
  const bool listed = names && strstr(names, "cl_khr_command_buffer");
  found->is_qualcomm = !listed && names && strstr(names, "cl_qcom_recordable_queues");
  free(names);
  if (!device->cl.GetExtensionFunctionAddressForPlatform) return false;
  if (found->is_qualcomm) {
    return at_find_in_extension(device, "clNewRecordingQCOM", &found->begin) &&
           at_find_in_extension(device, "clEndRecordingQCOM", &found->finalize) &&
           at_find_in_extension(device, "clReleaseRecordingQCOM", &found->release) &&
           at_find_in_extension(device, "clEnqueueRecordingQCOM", &found->replay);
  }
  return listed && at_find_in_extension(device, "clCreateCommandBufferKHR", &found->create) &&
         at_find_in_extension(device, "clCommandNDRangeKernelKHR", &found->record) &&
         at_find_in_extension(device, "clFinalizeCommandBufferKHR", &found->finalize) &&
         at_find_in_extension(device, "clReleaseCommandBufferKHR", &found->release) &&
         at_find_in_extension(device, "clEnqueueCommandBufferKHR", &found->enqueue);
}

// Makes a queue whose launches are recorded instead of run, or NULL if the driver cannot record so many.
static inline cl_command_queue at_recordable_queue(at_device* device, size_t launches) {
  cl_uint most = 0;
  device->cl.GetDeviceInfo(device->id, AT_RECORDABLE_QUEUE_MAX_SIZE, sizeof most, &most, NULL);
  return launches <= most ? device->cl.CreateCommandQueue(device->context, device->id, AT_RECORDABLE, NULL)
                          : NULL;
}

// Records the layers' calls with the arguments that they have now. It gives no buffer if they are too few, or
// if the driver refuses one.
static inline at_replay at_record_layers(const at_command_buffers* api, const at_layer* layers,
                                         size_t count) {
  size_t launches = 0;
  for (size_t i = 0; i < count; ++i) launches += layers[i].plan.stages[AT_EACH_CALL].count;
  if (launches < AT_MIN_RECORDED) return (at_replay){NULL, 0};
  at_device* device = &layers->session->device;
  cl_command_queue recordable = api->is_qualcomm ? at_recordable_queue(device, launches) : NULL;
  if (api->is_qualcomm && !recordable) return (at_replay){NULL, 0};
  cl_int code = 0;
  at_command_buffer buffer =
      recordable ? api->begin(recordable, &code) : api->create(1, &device->queue, NULL, &code);
  if (code) buffer = NULL;
  // Early revisions of Khronos's extension order commands only by their sync points, even on an in-order
  // queue.
  cl_uint waits = 0, previous = 0, own = 0;
  for (const at_layer* layer = layers; layer < layers + count; ++layer) {
    const struct at_stage* stage = &layer->plan.stages[AT_EACH_CALL];
    for (size_t i = 0; !code && i < stage->count; ++i, waits = 1, previous = own) {
      const at_launch* launch = &stage->launches[i];
      const cl_uint dimensions = (cl_uint)launch->dimensions;
      code = recordable ? device->cl.EnqueueNDRangeKernel(recordable, launch->kernel, dimensions, NULL,
                                                          launch->global, launch->local, 0, NULL, NULL)
                        : api->record(buffer, NULL, NULL, launch->kernel, dimensions, NULL, launch->global,
                                      launch->local, waits, waits ? &previous : NULL, &own, NULL);
    }
  }
  if (buffer && (api->finalize(buffer) || code)) {
    api->release(buffer);
    buffer = NULL;
  }
  if (recordable) device->cl.ReleaseCommandQueue(recordable);
  return (at_replay){buffer, buffer ? count : 0};
}

// Whether the driver took it. It may refuse a command buffer whose last replay has not ended.
static inline bool at_enqueue_replay(const at_command_buffers* api, at_device* device,
                                     at_command_buffer buffer) {
  if (!api->is_qualcomm) return !api->enqueue(0, NULL, buffer, 0, NULL, NULL);
  return !api->replay(device->queue, buffer, 0, NULL, 0, NULL, 0, NULL, 0, NULL, 0, NULL, NULL);
}

#endif
