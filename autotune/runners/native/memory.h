// Buffers and images.

#ifndef AT_MEMORY_H
#define AT_MEMORY_H

#include "device.h"

// NVIDIA's driver faults on a fill of several GiB, so the rest of a buffer is copied from its first part.
#define AT_MAX_FILL ((size_t)1 << 30)

static inline void at_release(at_device* device, cl_mem* memory) {
  if (*memory) device->cl.ReleaseMemObject(*memory);
  *memory = NULL;
}

static inline cl_mem at_new_buffer(at_device* device, size_t size) {
  cl_int code = 0;
  cl_mem memory = device->cl.CreateBuffer(device->context, CL_MEM_READ_WRITE, size, NULL, &code);
  return at_check(device, AT_INVALID, "clCreateBuffer", code) ? memory : NULL;
}

static inline cl_mem at_new_sub_buffer(at_device* device, cl_mem parent, size_t offset, size_t size) {
  const size_t region[2] = {offset, size};
  cl_int code = 0;
  cl_mem memory = device->cl.CreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, region, &code);
  return at_check(device, AT_INVALID, "clCreateSubBuffer", code) ? memory : NULL;
}

// The alignment that a sub-buffer's offset needs, in bytes.
static inline size_t at_alignment(const at_device* device) {
  cl_uint bits = 0;
  device->cl.GetDeviceInfo(device->id, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL);
  return bits < 8 ? 1 : bits / 8;
}

// A 2-D image or, given a `backing` buffer, a read-only 1-D image view of it. A texel has 1, 2 or 4
// components.
static inline cl_mem at_new_image(at_device* device, size_t width, size_t height, size_t components,
                                  size_t component_bytes, cl_mem backing) {
  const cl_uint order = components == 1 ? CL_R : components == 2 ? CL_RG : CL_RGBA;
  const cl_image_format format = {order, component_bytes == 2 ? CL_HALF_FLOAT : CL_FLOAT};
  const cl_uint type = backing ? CL_MEM_OBJECT_IMAGE1D_BUFFER : CL_MEM_OBJECT_IMAGE2D;
  const cl_image_desc shape = {.type = type, .width = width, .height = height, .buffer = backing};
  const cl_ulong access = backing ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
  cl_int code = 0;
  cl_mem image = device->cl.CreateImage(device->context, access, &format, &shape, NULL, &code);
  return at_check(device, AT_INVALID, "clCreateImage", code) ? image : NULL;
}

// The buffer that a sub-buffer is part of, or NULL.
static inline cl_mem at_parent_of(at_device* device, cl_mem memory) {
  cl_mem parent = NULL;
  device->cl.GetMemObjectInfo(memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL);
  return parent;
}

// Copies between the host and a buffer, here and below, wait until they are done.
static inline bool at_write(at_device* device, cl_mem memory, size_t offset, const void* data, size_t size) {
  return AT_CALL(device, AT_CRASHED, EnqueueWriteBuffer, device->queue, memory, true, offset, size, data, 0,
                 NULL, NULL);
}

static inline bool at_read(at_device* device, cl_mem memory, size_t offset, void* data, size_t size) {
  return AT_CALL(device, AT_CRASHED, EnqueueReadBuffer, device->queue, memory, true, offset, size, data, 0,
                 NULL, NULL);
}

static inline bool at_copy_buffer(at_device* device, cl_mem from, size_t from_offset, cl_mem to,
                                  size_t to_offset, size_t size) {
  return AT_CALL(device, AT_INVALID, EnqueueCopyBuffer, device->queue, from, to, from_offset, to_offset, size,
                 0, NULL, NULL);
}

static inline bool at_fill(at_device* device, cl_mem memory, size_t offset, size_t size, unsigned char byte) {
  const unsigned char pattern[4] = {byte, byte, byte, byte};
  const size_t first = size < AT_MAX_FILL ? size : AT_MAX_FILL;
  bool ok = AT_CALL(device, AT_INVALID, EnqueueFillBuffer, device->queue, memory, pattern, size % 4 ? 1 : 4,
                    offset, first, 0, NULL, NULL);
  for (size_t done = first; ok && done < size; done += first) {
    ok = at_copy_buffer(device, memory, offset, memory, offset + done,
                        size - done < first ? size - done : first);
  }
  return ok;
}

#endif
