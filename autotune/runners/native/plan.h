// Reads a Plan's serial form, builds its kernels, gives them their arguments and enqueues them.
// The runner and exported bundles share this, and each supplies the memory in its own way.

#ifndef AT_PLAN_H
#define AT_PLAN_H

#include "memory.h"

enum { AT_PLAN_VERSION = 3 };
enum { AT_INPUT, AT_WEIGHTS, AT_BIAS, AT_OUTPUT, AT_PREPARED, AT_CONSTANT, AT_SCRATCH, AT_ROLES };
enum { AT_BUFFER, AT_VALUE, AT_VARIABLE, AT_VIEW, AT_KINDS };

typedef struct {
  at_span preamble, source, options;
} at_program;

typedef struct {
  at_span name, data;
  size_t role, size;
  size_t width, height, component_bytes;  // Zeros, unless it is a 2-D image.
  bool in_arena;
  size_t arena, offset;  // The arena is an earlier buffer.
} at_buffer;

typedef struct {
  size_t kind, buffer;
  at_span bytes;  // A value, or a variable's name.
  // For AT_VIEW: `view` is a 1-D image over the buffer `viewed`, or over a `copy` of it.
  size_t texels, components, component_bytes;
  cl_mem view, viewed, copy;
} at_argument;

typedef struct {
  size_t program, dimensions, global[3], local[3], argument_count;
  at_span name;
  at_argument* arguments;
  cl_kernel kernel;
} at_launch;

typedef struct {
  size_t program_count, buffer_count;
  at_program* programs;
  at_buffer* buffers;
  // The launches that prepare the weights, and the launches of each call.
  struct at_stage {
    size_t count;
    at_launch* launches;
  } stages[2];
} at_plan;

enum { AT_PREPARE, AT_EACH_CALL };

#define AT_FOR_LAUNCHES(launch, plan)                                                \
  for (struct at_stage* stage = (plan)->stages; stage < (plan)->stages + 2; ++stage) \
    for (at_launch* launch = stage->launches; launch && launch < stage->launches + stage->count; ++launch)

static inline void at_read_argument(at_reader* reader, const at_plan* plan, at_argument* argument) {
  argument->kind = at_below(reader, AT_KINDS);
  if (argument->kind == AT_VALUE || argument->kind == AT_VARIABLE) {
    argument->bytes = at_bytes(reader);
    return;
  }
  argument->buffer = at_below(reader, plan->buffer_count);
  if (argument->kind == AT_VIEW) {
    argument->texels = at_size(reader);
    argument->components = at_size(reader);
    argument->component_bytes = at_size(reader);
  }
}

static inline void at_read_launch(at_reader* reader, const at_plan* plan, at_launch* launch) {
  launch->program = at_below(reader, plan->program_count);
  launch->name = at_bytes(reader);
  launch->dimensions = at_below(reader, 4);
  for (size_t i = 0; i < launch->dimensions; ++i) {
    const size_t groups = at_size(reader);
    launch->local[i] = at_size(reader);
    launch->global[i] = groups * launch->local[i];
  }
  launch->arguments = at_list(reader, &launch->argument_count, sizeof *launch->arguments);
  for (size_t i = 0; i < launch->argument_count; ++i) at_read_argument(reader, plan, &launch->arguments[i]);
}

static inline void at_read_buffer(at_reader* reader, at_buffer* buffer) {
  buffer->name = at_bytes(reader);
  buffer->role = at_below(reader, AT_ROLES);
  buffer->size = at_size(reader);
  buffer->data = at_bytes(reader);
  buffer->width = at_size(reader);
  buffer->height = at_size(reader);
  buffer->component_bytes = at_size(reader);
}

static inline bool at_is_plain_scratch(const at_buffer* buffer) {
  return buffer->role == AT_SCRATCH && !buffer->width && !buffer->in_arena;
}

// Reads the regions. They come in the order of their buffers, so an arena cannot become a part of another
// later on.
static inline void at_read_regions(at_reader* reader, at_plan* plan) {
  for (size_t count = at_count(reader), previous = 0; count; --count) {
    const size_t index = at_below(reader, plan->buffer_count), arena = at_below(reader, index);
    const size_t offset = at_size(reader);
    if (reader->failed) return;
    at_buffer *part = &plan->buffers[index], *whole = &plan->buffers[arena];
    reader->failed = index <= previous || !at_is_plain_scratch(part) || !at_is_plain_scratch(whole) ||
                     offset + part->size > whole->size;
    part->in_arena = true, part->arena = arena, part->offset = offset;
    previous = index;
  }
}

// Reads a Plan, which points into `data`, so that must outlive it. It has to be freed even after a failure.
static inline bool at_read_plan(at_device* device, at_span data, at_plan* plan) {
  at_reader reader = {data, false};
  const at_span magic = {(const unsigned char*)"ATPLAN\0", 8};
  memset(plan, 0, sizeof *plan);
  const uint64_t version = at_same(at_take(&reader, magic.size), magic) ? at_number(&reader) : 0;
  if (version != AT_PLAN_VERSION) {
    return at_fail(device, AT_REFUSED, "this is not a Plan of version %d", AT_PLAN_VERSION);
  }
  plan->programs = at_list(&reader, &plan->program_count, sizeof *plan->programs);
  for (size_t i = 0; i < plan->program_count; ++i) {
    plan->programs[i].preamble = at_bytes(&reader);
    plan->programs[i].source = at_bytes(&reader);
    plan->programs[i].options = at_bytes(&reader);
  }
  plan->buffers = at_list(&reader, &plan->buffer_count, sizeof *plan->buffers);
  for (size_t i = 0; i < plan->buffer_count; ++i) at_read_buffer(&reader, &plan->buffers[i]);
  for (struct at_stage* stage = plan->stages; stage < plan->stages + 2; ++stage) {
    stage->launches = at_list(&reader, &stage->count, sizeof *stage->launches);
    for (size_t i = 0; i < stage->count; ++i) at_read_launch(&reader, plan, &stage->launches[i]);
  }
  at_read_regions(&reader, plan);
  return (!reader.failed && !reader.rest.size) || at_fail(device, AT_REFUSED, "the Plan is damaged");
}

static inline void at_release_view(at_device* device, at_argument* argument) {
  at_release(device, &argument->view);
  at_release(device, &argument->copy);
  at_release(device, &argument->viewed);
}

static inline void at_free_plan(at_device* device, at_plan* plan) {
  AT_FOR_LAUNCHES (launch, plan) {
    if (launch->kernel) device->cl.ReleaseKernel(launch->kernel);
    for (size_t i = 0; i < launch->argument_count; ++i) at_release_view(device, &launch->arguments[i]);
    free(launch->arguments);
  }
  free(plan->stages[AT_PREPARE].launches);
  free(plan->stages[AT_EACH_CALL].launches);
  free(plan->programs);
  free(plan->buffers);
  memset(plan, 0, sizeof *plan);
}

static inline bool at_set(at_device* device, at_launch* launch, size_t index, const void* value,
                          size_t size) {
  return AT_CALL(device, AT_INVALID, SetKernelArg, launch->kernel, (cl_uint)index, size, value);
}

static inline bool at_fits_work_group(at_device* device, const at_launch* launch) {
  // NVIDIA's driver reports 256 even for kernels that run with more. It does refuse a launch that is really
  // too large.
  if (at_mentions(&device->cl, device->id, CL_DEVICE_VENDOR, "NVIDIA")) return true;
  size_t items = 1, limit = 0;
  for (size_t i = 0; i < launch->dimensions; ++i) items *= launch->local[i];
  return AT_CALL(device, AT_INVALID, GetKernelWorkGroupInfo, launch->kernel, device->id,
                 CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, NULL) &&
         (items <= limit || at_fail(device, AT_INVALID, "%.*s takes work-groups of %zu at most, not %zu",
                                    (int)launch->name.size, (const char*)launch->name.data, limit, items));
}

// Makes the kernels, and sets the arguments whose values the Plan holds.
static inline bool at_build_plan(at_device* device, at_plan* plan) {
  AT_FOR_LAUNCHES (launch, plan) {
    const at_program* text = &plan->programs[launch->program];
    cl_program program = at_build(device, text->preamble, text->source, text->options);
    if (!program) return false;
    char* name = at_copy(launch->name);
    if (!name) return at_no_memory(device);
    cl_int code = 0;
    launch->kernel = device->cl.CreateKernel(program, name, &code);
    free(name);
    if (!at_check(device, AT_INVALID, "clCreateKernel", code) || !at_fits_work_group(device, launch))
      return false;
    for (size_t i = 0; i < launch->argument_count; ++i) {
      const at_span value = launch->arguments[i].bytes;
      if (launch->arguments[i].kind == AT_VALUE && !at_set(device, launch, i, value.data, value.size))
        return false;
    }
  }
  return true;
}

// Whether a buffer can be a sub-buffer of its arena. If the device cannot start one at that offset, it gets
// memory of its own. So it does on NVIDIA's driver, which can crash when overlapping ones are released.
static inline bool at_is_sub_buffer(const at_device* device, const at_buffer* buffer) {
  return buffer->in_arena && buffer->offset % at_alignment(device) == 0 &&
         !at_mentions(&device->cl, device->id, CL_DEVICE_VENDOR, "NVIDIA");
}

// Whether a stage passes a buffer as that kind of argument.
static inline bool at_passes(const struct at_stage* stage, size_t buffer, size_t kind) {
  for (size_t i = 0; i < stage->count; ++i) {
    for (size_t j = 0; j < stage->launches[i].argument_count; ++j) {
      const at_argument* argument = &stage->launches[i].arguments[j];
      if (argument->kind == kind && argument->buffer == buffer) return true;
    }
  }
  return false;
}

// Copies a constant buffer's bytes from the Plan to the device. Other buffers carry none.
static inline bool at_initialise(at_device* device, const at_buffer* buffer, cl_mem memory) {
  return !buffer->data.size || at_write(device, memory, 0, buffer->data.data, buffer->data.size);
}

// Makes an argument's image view show `memory`. Some drivers cannot view a sub-buffer as an image, so for one
// of those this enqueues a copy, and views that.
static inline bool at_update_view(at_device* device, at_argument* argument, cl_mem memory, size_t size) {
  if (argument->viewed != memory) {
    at_release_view(device, argument);
    if (at_parent_of(device, memory) && !(argument->copy = at_new_buffer(device, size))) return false;
    cl_mem backing = argument->copy ? argument->copy : memory;
    argument->view =
        at_new_image(device, argument->texels, 0, argument->components, argument->component_bytes, backing);
    if (!argument->view) return false;
    device->cl.RetainMemObject(argument->viewed = memory);
  }
  return !argument->copy || at_copy_buffer(device, memory, 0, argument->copy, 0, size);
}

// Passes `memory` wherever the Plan names that buffer. The caller keeps it alive.
static inline bool at_bind_buffer(at_device* device, at_plan* plan, size_t buffer, cl_mem memory) {
  AT_FOR_LAUNCHES (launch, plan) {
    for (size_t i = 0; i < launch->argument_count; ++i) {
      at_argument* argument = &launch->arguments[i];
      const bool viewed = argument->kind == AT_VIEW;
      if (argument->buffer != buffer || !(viewed || argument->kind == AT_BUFFER)) continue;
      if (viewed && !at_update_view(device, argument, memory, plan->buffers[buffer].size)) return false;
      if (!at_set(device, launch, i, viewed ? &argument->view : &memory, sizeof memory)) return false;
    }
  }
  return true;
}

static inline bool at_bind_variable(at_device* device, at_plan* plan, at_span name, at_span value) {
  AT_FOR_LAUNCHES (launch, plan) {
    for (size_t i = 0; i < launch->argument_count; ++i) {
      if (launch->arguments[i].kind != AT_VARIABLE || !at_same(launch->arguments[i].bytes, name)) continue;
      if (!at_set(device, launch, i, value.data, value.size)) return false;
    }
  }
  return true;
}

// Enqueues a stage. Only its last `event_count` launches get an event, since events cost device time. Each of
// those is submitted before the next, since a GPU's watchdog times all that is submitted together.
static inline bool at_enqueue(at_device* device, const struct at_stage* stage, size_t event_count,
                              cl_event* events) {
  for (size_t i = 0; i < stage->count; ++i) {
    const at_launch* launch = &stage->launches[i];
    cl_event* event = i + event_count >= stage->count ? events++ : NULL;
    if (!AT_CALL(device, AT_INVALID, EnqueueNDRangeKernel, device->queue, launch->kernel,
                 (cl_uint)launch->dimensions, NULL, launch->global, launch->local, 0, NULL, event)) {
      return false;
    }
    if (event && i + 1 < stage->count) device->cl.Flush(device->queue);
  }
  return true;
}

#endif
