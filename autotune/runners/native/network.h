// Runs an exported network: one Plan whose first buffers are its inputs and then its outputs, and a file that
// holds its weights, one buffer after another.

#ifndef AT_NETWORK_H
#define AT_NETWORK_H

#include <errno.h>

#include "bundle.h"

typedef struct {
  size_t inputs, outputs;
  // The size and the checksum of the weights file.
  size_t weights_bytes;
  uint32_t weights_checksum;
} at_network;

// Adler-32, as in zlib. It continues from `checksum`, which starts as 1.
static inline uint32_t at_adler32(uint32_t checksum, const unsigned char* data, size_t size) {
  enum { MODULUS = 65521, RUN = 5552 };  // No sum of a run can overflow.
  uint32_t low = checksum & 0xffff, high = checksum >> 16;
  for (size_t start = 0; start < size; start += RUN, low %= MODULUS, high %= MODULUS) {
    for (size_t i = start; i < size && i < start + RUN; ++i) high += low += data[i];
  }
  return high << 16 | low;
}

static inline bool at_upload_weights(at_layer* layer, const at_network* network, FILE* file,
                                     const char* path) {
  at_device* device = &layer->session->device;
  const long size = at_file_size(file);
  if (size < 0 || (size_t)size != network->weights_bytes) {
    return at_fail(device, AT_REFUSED, "%s has %ld bytes, but this model's weights have %zu", path, size,
                   network->weights_bytes);
  }
  uint32_t checksum = 1;
  for (size_t i = 0; i < layer->plan.buffer_count; ++i) {
    const at_buffer* buffer = &layer->plan.buffers[i];
    if (buffer->role != AT_WEIGHTS) continue;
    unsigned char* data = calloc(buffer->size, 1);
    if (!data) return at_no_memory(device);
    checksum = at_adler32(checksum, data, fread(data, 1, buffer->size, file));
    const bool ok = at_upload(layer, i, data);
    free(data);
    if (!ok) return false;
  }
  return checksum == network->weights_checksum ||
         at_fail(device, AT_REFUSED, "%s is damaged, or holds the weights of another export", path);
}

static inline bool at_load_weights(at_layer* layer, const at_network* network, const char* path) {
  at_device* device = &layer->session->device;
  if (!path) return at_fail(device, AT_REFUSED, "the path of the weights is NULL");
  FILE* file = fopen(path, "rb");
  if (!file) return at_fail(device, AT_REFUSED, "cannot read %s: %s", path, strerror(errno));
  const bool uploaded = at_upload_weights(layer, network, file, path);
  fclose(file);
  return uploaded && at_prepare(layer);
}

// Enqueues the network. `tensors` has a buffer for each input and then each output, and `extents` as much
// room.
static inline bool at_enqueue_network(at_layer* layer, const at_network* network, const cl_mem* tensors,
                                      at_extent* extents) {
  at_device* device = &layer->session->device;
  for (size_t i = 0; i < network->inputs + network->outputs; ++i) {
    const char* name = layer->plan.buffers[i].role == AT_INPUT ? "input" : "output";
    if (!at_bind_tensor(layer, i, name, tensors[i], &extents[i])) return false;
    for (size_t earlier = 0; i >= network->inputs && earlier < i; ++earlier) {
      if (at_overlap(extents[earlier], extents[i]))
        return at_fail(device, AT_REFUSED, "an output overlaps another tensor");
    }
  }
  return at_enqueue(device, &layer->plan.stages[AT_EACH_CALL], 0, NULL);
}

// Runs the network on the host's memory, through buffers that the layer keeps from its first such call on.
static inline bool at_run_network(at_layer* layer, const at_network* network, const void* const* inputs,
                                  void* const* outputs, at_extent* extents) {
  at_device* device = &layer->session->device;
  const at_buffer* buffers = layer->plan.buffers;
  cl_mem* tensors = layer->memories;
  const size_t count = network->inputs + network->outputs;
  for (size_t i = 0; i < count; ++i) {
    if (!tensors[i] && !(tensors[i] = at_new_buffer(device, buffers[i].size))) return false;
    if (i < network->inputs && !at_write(device, tensors[i], 0, inputs[i], buffers[i].size)) return false;
  }
  bool ok = at_enqueue_network(layer, network, tensors, extents);
  for (size_t i = network->inputs; ok && i < count; ++i)
    ok = at_read(device, tensors[i], 0, outputs[i - network->inputs], buffers[i].size);
  return ok;
}

#endif
