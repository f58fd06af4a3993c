// Runs an exported bundle's Plans on the caller's buffers. A session owns the queue, the programs, and the
// scratch that its layers share.

#ifndef AT_BUNDLE_H
#define AT_BUNDLE_H

#include <ctype.h>

#include "plan.h"

typedef struct {
  // The device that it was exported for. The release is empty unless the driver's version does not show it.
  const char *model, *driver, *release;
  size_t plan_count;
  const at_span* plans;
} at_bundle;

typedef struct at_scratch {
  struct at_scratch* next;
  at_buffer shape;
  cl_mem memory;
} at_scratch;

typedef struct {
  at_device device;
  const at_bundle* bundle;
  at_scratch* scratch;
} at_session;

typedef struct {
  at_session* session;
  at_plan plan;
  cl_mem* memories;  // For each of the Plan's buffers: the layer's own memory, or NULL.
  bool has_weights;
} at_layer;

static inline bool at_ends_with(const at_opencl* cl, cl_device_id id, cl_uint query, const char* end) {
  char text[AT_MAX_TEXT] = "";
  cl->GetDeviceInfo(id, query, sizeof text - 1, text, NULL);
  size_t length = strlen(text);
  while (length && isspace((unsigned char)text[length - 1])) text[--length] = 0;
  return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

// Whether a device is of the bundle's model. Some Adreno drivers give the model only in the version.
static inline bool at_is_model(const at_session* session, cl_device_id id) {
  const at_opencl* cl = &session->device.cl;
  return at_ends_with(cl, id, CL_DEVICE_NAME, session->bundle->model) ||
         at_ends_with(cl, id, CL_DEVICE_VERSION, session->bundle->model);
}

static inline bool at_is_tuned_device(const at_session* session) {
  const at_device* device = &session->device;
  const char* release = session->bundle->release;
  return at_is_model(session, device->id) &&
         at_ends_with(&device->cl, device->id, CL_DRIVER_VERSION, session->bundle->driver) &&
         (at_mentions(&device->cl, device->id, CL_DEVICE_VERSION, release) ||
          at_platform_mentions(&device->cl, at_platform_of(&device->cl, device->id), release));
}

// Opens the device that the bundle was made for, or else the first GPU, or else the first device.
static inline bool at_open_best_match(at_session* session) {
  at_device* device = &session->device;
  cl_device_id devices[AT_MAX_DEVICES], best = NULL;
  int best_score = -1;
  for (size_t i = 0, count = at_list_devices(&device->cl, devices); i < count; ++i) {
    const cl_ulong kind = at_type_of(&device->cl, devices[i]) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU);
    const int score = 2 * at_is_model(session, devices[i]) + (kind == CL_DEVICE_TYPE_GPU);
    if (score > best_score) best = devices[i], best_score = score;
  }
  return best ? at_open(device, best, 0) : at_fail(device, AT_REFUSED, "there is no OpenCL device");
}

static inline bool at_adopt_queue(at_device* device, cl_command_queue queue) {
  cl_context context = NULL;
  cl_ulong properties = 0;
  if (!AT_CALL(device, AT_REFUSED, GetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof context, &context,
               NULL) ||
      !AT_CALL(device, AT_REFUSED, GetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof device->id,
               &device->id, NULL)) {
    return false;
  }
  device->cl.GetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
    return at_fail(device, AT_REFUSED, "the queue runs out of order; use an in-order queue");
  }
  device->cl.RetainContext(device->context = context);
  device->cl.RetainCommandQueue(device->queue = queue);
  return true;
}

static inline bool at_open_session(at_session* session, const at_bundle* bundle, cl_command_queue queue) {
  session->bundle = bundle;
  return at_find_opencl(&session->device) &&
         (queue ? at_adopt_queue(&session->device, queue) : at_open_best_match(session));
}

static inline void at_close_session(at_session* session) {
  for (at_scratch* scratch; (scratch = session->scratch); free(scratch)) {
    session->scratch = scratch->next;
    at_release(&session->device, &scratch->memory);
  }
  at_close(&session->device);
}

static inline cl_mem at_new_memory(at_device* device, const at_buffer* shape) {
  if (shape->width) return at_new_image(device, shape->width, shape->height, 4, shape->component_bytes, NULL);
  return at_new_buffer(device, shape->size);
}

// Whether two scratch buffers can share memory. Layers run one after another, so those of the same name can.
// Images must also have the same size, because kernels rely on reading zeros past their edges.
static inline bool at_can_share(const at_buffer* a, const at_buffer* b) {
  return a->role == b->role && at_same(a->name, b->name) && a->width == b->width && a->height == b->height &&
         a->component_bytes == b->component_bytes;
}

// The session's memory for a scratch buffer. It is allocated at first use, large enough for every layer.
static inline cl_mem at_shared_scratch(at_session* session, at_buffer shape) {
  at_device* device = &session->device;
  for (const at_scratch* scratch = session->scratch; scratch; scratch = scratch->next) {
    if (at_can_share(&scratch->shape, &shape)) return scratch->memory;
  }
  for (size_t i = 0; i < session->bundle->plan_count; ++i) {
    at_plan plan;
    const bool ok = at_read_plan(device, session->bundle->plans[i], &plan);
    for (size_t j = 0; j < plan.buffer_count; ++j) {
      const at_buffer* other = &plan.buffers[j];
      if (at_can_share(other, &shape) && other->size > shape.size) shape.size = other->size;
    }
    at_free_plan(device, &plan);
    if (!ok) return NULL;
  }
  cl_mem memory = at_new_memory(device, &shape);
  at_scratch* scratch = memory ? malloc(sizeof *scratch) : NULL;
  if (!scratch) {
    if (memory) at_no_memory(device);
    at_release(device, &memory);
    return NULL;
  }
  *scratch = (at_scratch){session->scratch, shape, memory};
  session->scratch = scratch;
  return memory;
}

// Finds or makes a buffer's memory. Scratch belongs to the session. A sub-buffer of that, and all other
// memory, belong to the layer.
static inline cl_mem at_internal_memory(at_layer* layer, size_t index) {
  at_device* device = &layer->session->device;
  const at_buffer* buffer = &layer->plan.buffers[index];
  if (buffer->role != AT_SCRATCH) return layer->memories[index] = at_new_memory(device, buffer);
  if (!at_is_sub_buffer(device, buffer)) return at_shared_scratch(layer->session, *buffer);
  cl_mem arena = at_shared_scratch(layer->session, layer->plan.buffers[buffer->arena]);
  return layer->memories[index] =
             arena ? at_new_sub_buffer(device, arena, buffer->offset, buffer->size) : NULL;
}

// Builds a layer's kernels and makes its buffers. The layer has to be destroyed even after a failure.
static inline bool at_create_layer(at_layer* layer, at_session* session, at_span serial) {
  at_device* device = &session->device;
  at_plan* plan = &layer->plan;
  layer->session = session;
  if (!at_read_plan(device, serial, plan) || !at_build_plan(device, plan)) return false;
  if (!(layer->memories = calloc(plan->buffer_count, sizeof *layer->memories))) return at_no_memory(device);
  for (size_t i = 0; i < plan->buffer_count; ++i) {
    const at_buffer* buffer = &plan->buffers[i];
    if (buffer->role <= AT_OUTPUT) continue;
    cl_mem memory = at_internal_memory(layer, i);
    if (!memory || !at_initialise(device, buffer, memory) || !at_bind_buffer(device, plan, i, memory))
      return false;
  }
  return true;
}

static inline void at_destroy_layer(at_layer* layer) {
  at_device* device = &layer->session->device;
  for (size_t i = 0; layer->memories && i < layer->plan.buffer_count; ++i)
    at_release(device, &layer->memories[i]);
  at_free_plan(device, &layer->plan);
  free(layer->memories);
}

static inline size_t at_buffer_with(const at_plan* plan, size_t role) {
  size_t i = 0;
  while (plan->buffers[i].role != role) ++i;
  return i;
}

static inline bool at_used_in_each_call(const at_plan* plan, size_t buffer) {
  const struct at_stage* stage = &plan->stages[AT_EACH_CALL];
  return at_passes(stage, buffer, AT_BUFFER) || at_passes(stage, buffer, AT_VIEW);
}

// Copies the weights or the bias to the device, and binds them. NULL `data` means zeros.
static inline bool at_upload(at_layer* layer, size_t buffer, const void* data) {
  at_device* device = &layer->session->device;
  const size_t size = layer->plan.buffers[buffer].size;
  cl_mem* memory = &layer->memories[buffer];
  return (*memory || (*memory = at_new_buffer(device, size))) &&
         (data ? at_write(device, *memory, 0, data, size) : at_fill(device, *memory, 0, size, 0)) &&
         at_bind_buffer(device, &layer->plan, buffer, *memory);
}

// Runs the preparing launches, and frees the weights that only they read.
static inline bool at_prepare(at_layer* layer) {
  at_device* device = &layer->session->device;
  const at_plan* plan = &layer->plan;
  layer->has_weights = at_enqueue(device, &plan->stages[AT_PREPARE], 0, NULL) && at_finish(device);
  for (size_t i = 0; i < plan->buffer_count; ++i) {
    if (plan->buffers[i].role == AT_WEIGHTS && !at_used_in_each_call(plan, i))
      at_release(device, &layer->memories[i]);
  }
  return layer->has_weights;
}

static inline bool at_set_weights(at_layer* layer, const void* weights, const void* bias) {
  if (!weights) return at_fail(&layer->session->device, AT_REFUSED, "the weights are NULL");
  layer->has_weights = false;
  return at_upload(layer, at_buffer_with(&layer->plan, AT_WEIGHTS), weights) &&
         at_upload(layer, at_buffer_with(&layer->plan, AT_BIAS), bias) && at_prepare(layer);
}

// The bytes that a tensor takes in its buffer, or in the parent of its sub-buffer. It serves to find
// overlaps.
typedef struct {
  cl_mem whole;
  size_t start, end;
} at_extent;

static inline bool at_overlap(at_extent a, at_extent b) {
  return a.whole == b.whole && a.start < b.end && b.start < a.end;
}

static inline bool at_bind_tensor(at_layer* layer, size_t buffer, const char* name, cl_mem memory,
                                  at_extent* extent) {
  at_device* device = &layer->session->device;
  const size_t needed = layer->plan.buffers[buffer].size;
  size_t size = 0, start = 0;
  if (memory) device->cl.GetMemObjectInfo(memory, CL_MEM_SIZE, sizeof size, &size, NULL);
  if (size < needed) {
    return at_fail(device, AT_REFUSED, "the %s needs %zu bytes, and its buffer has %zu", name, needed, size);
  }
  cl_mem parent = at_parent_of(device, memory);
  if (parent) device->cl.GetMemObjectInfo(memory, CL_MEM_OFFSET, sizeof start, &start, NULL);
  *extent = (at_extent){parent ? parent : memory, start, start + needed};
  return at_bind_buffer(device, &layer->plan, buffer, memory);
}

// Enqueues a layer with the constants of its activation. A Plan's second input, if it has one, is the
// residual.
static inline bool at_enqueue_layer(at_layer* layer, cl_mem input, cl_mem residual, cl_mem output,
                                    const float constants[2]) {
  at_device* device = &layer->session->device;
  if (!layer->has_weights) return at_fail(device, AT_REFUSED, "the layer has no weights yet");
  const size_t first = at_buffer_with(&layer->plan, AT_INPUT);
  at_extent from = {NULL, 0, 0}, to = from;
  if (!at_bind_tensor(layer, at_buffer_with(&layer->plan, AT_OUTPUT), "output", output, &to)) return false;
  for (size_t i = first; i < layer->plan.buffer_count; ++i) {
    if (layer->plan.buffers[i].role != AT_INPUT) continue;
    const char* name = i == first ? "input" : "residual";
    if (!at_bind_tensor(layer, i, name, i == first ? input : residual, &from)) return false;
    if (at_overlap(from, to)) return at_fail(device, AT_REFUSED, "the output overlaps the %s", name);
  }
  const at_span value = {(const unsigned char*)constants, 2 * sizeof *constants};
  return at_bind_variable(device, &layer->plan, at_text("range"), value) &&
         at_enqueue(device, &layer->plan.stages[AT_EACH_CALL], 0, NULL);
}

#endif
