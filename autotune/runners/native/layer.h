// One of a bundle's Plans with its memory, which runs on the caller's buffers.

#ifndef AT_LAYER_H
#define AT_LAYER_H

#include "records.h"

typedef struct {
  at_session* session;
  at_plan plan;
  cl_mem* memories;  // For each of the Plan's buffers: the layer's own memory, or NULL.
  bool has_weights;
} at_layer;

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

// The bytes that a scratch buffer needs to serve all of a target's steps.
static inline size_t at_shared_size(at_session* session, const at_target* target, const at_buffer* shape) {
  size_t size = shape->size;
  for (const at_step* step = target->steps; !shape->width && step < target->steps + target->step_count;
       ++step) {
    at_plan plan;
    at_read_plan(&session->device, step->candidates[at_recall(session, step->key).best].plan, &plan);
    for (const at_buffer* other = plan.buffers; other && other < plan.buffers + plan.buffer_count; ++other) {
      if (at_can_share(other, shape) && other->size > size) size = other->size;
    }
    at_free_plan(&session->device, &plan);
  }
  return size;
}

// The session's memory for a scratch buffer, which is allocated at its first use.
static inline cl_mem at_shared_scratch(at_session* session, const at_target* target, at_buffer shape) {
  at_device* device = &session->device;
  for (const at_scratch* scratch = session->scratch; scratch; scratch = scratch->next) {
    if (at_can_share(&scratch->shape, &shape) && scratch->shape.size >= shape.size) return scratch->memory;
  }
  shape.size = at_shared_size(session, target, &shape);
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

static inline cl_mem at_internal_memory(at_layer* layer, size_t index, const at_target* sharing) {
  at_device* device = &layer->session->device;
  const at_buffer* buffer = &layer->plan.buffers[index];
  if (sharing && buffer->role == AT_SCRATCH) return at_shared_scratch(layer->session, sharing, *buffer);
  return layer->memories[index] =
             at_is_sub_buffer(device, buffer)
                 ? at_new_sub_buffer(device, layer->memories[buffer->arena], buffer->offset, buffer->size)
                 : at_new_memory(device, buffer);
}

static inline at_span at_shared_text(const at_bundle* bundle, at_span number) {
  at_reader reader = {number, false};
  return bundle->texts[at_number(&reader)];
}

// Reads a layer's Plan, and neither builds nor allocates. The layer has to be destroyed even after a failure.
static inline bool at_read_layer(at_layer* layer, at_session* session, at_span serial) {
  at_plan* plan = &layer->plan;
  layer->session = session;
  if (!at_read_plan(&session->device, serial, plan)) return false;
  for (at_program* program = plan->programs; program < plan->programs + plan->program_count; ++program) {
    program->preamble = at_shared_text(session->bundle, program->preamble);
    program->source = at_shared_text(session->bundle, program->source);
  }
  layer->memories = calloc(plan->buffer_count, sizeof *layer->memories);
  return layer->memories || at_no_memory(&session->device);
}

// Also builds its kernels and makes its buffers. Given a target, it shares the scratch of that one's steps.
static inline bool at_create_layer(at_layer* layer, at_session* session, at_span serial,
                                   const at_target* sharing) {
  at_device* device = &session->device;
  at_plan* plan = &layer->plan;
  if (!at_read_layer(layer, session, serial) || !at_build_plan(device, plan)) return false;
  for (size_t i = 0; i < plan->buffer_count; ++i) {
    const at_buffer* buffer = &plan->buffers[i];
    if (buffer->role <= AT_OUTPUT) continue;
    cl_mem memory = at_internal_memory(layer, i, sharing);
    if (!memory || !at_initialise(device, buffer, memory) || !at_bind_buffer(device, plan, i, memory))
      return false;
  }
  return true;
}

// Frees a layer and leaves it zeroed, in which state it may be destroyed again. Sub-buffers go before their
// arenas.
static inline void at_destroy_layer(at_layer* layer) {
  if (!layer->session) return;
  at_device* device = &layer->session->device;
  for (size_t i = layer->plan.buffer_count; layer->memories && i--;) at_release(device, &layer->memories[i]);
  at_free_plan(device, &layer->plan);
  free(layer->memories);
  memset(layer, 0, sizeof *layer);
}

static inline bool at_bind_constants(at_layer* layer, at_span constants) {
  return at_bind_variable(&layer->session->device, &layer->plan, at_text("range"), constants);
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
  return at_bind_constants(layer, value) && at_enqueue(device, &layer->plan.stages[AT_EACH_CALL], 0, NULL);
}

#endif
