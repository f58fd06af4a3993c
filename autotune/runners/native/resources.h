// The runner's named resources: guarded buffers, and loaded Plans.

#ifndef AT_RESOURCES_H
#define AT_RESOURCES_H

#include <math.h>

#include "plan.h"

// Two different patterns that are NaN both as halves and as floats.
enum { POISON = 0xff, GUARD_LOW = 0xfe, GUARD_HIGH = 0x7f, MIN_GUARD_BYTES = 4096 };

// A buffer between two bands that nothing should write to. Where there are none, `whole` is NULL.
typedef struct {
  cl_mem whole, memory;
  size_t size, references;
} guarded;

typedef struct resource {
  struct resource* next;
  char* name;
  guarded* buffer;  // NULL for a Plan, which uses the members below instead.
  char* serial;
  at_plan plan;
  guarded** memories;
} resource;

typedef struct {
  at_device device;
  resource* resources;
  // The contents of an intact guard band, followed by as much space to read one back into.
  unsigned char* band;
  size_t band_bytes;
} runner;

static bool make_band(runner* self) {
  const size_t alignment = at_alignment(&self->device);
  self->band_bytes = alignment > MIN_GUARD_BYTES ? alignment : MIN_GUARD_BYTES;
  if (!(self->band = malloc(2 * self->band_bytes))) return at_no_memory(&self->device);
  for (size_t i = 0; i < self->band_bytes; ++i) self->band[i] = i % 2 ? GUARD_HIGH : GUARD_LOW;
  return true;
}

static bool poison(runner* self, const guarded* buffer) {
  return at_fill(&self->device, buffer->whole, self->band_bytes, buffer->size, POISON);
}

static bool make_guarded(runner* self, guarded* buffer) {
  at_device* device = &self->device;
  const size_t band = self->band_bytes;
  if (!(buffer->whole = at_new_buffer(device, buffer->size + 2 * band))) return false;
  return (buffer->memory = at_new_sub_buffer(device, buffer->whole, band, buffer->size)) &&
         at_write(device, buffer->whole, 0, self->band, band) &&
         at_write(device, buffer->whole, band + buffer->size, self->band, band) && poison(self, buffer);
}

static bool make_texture(at_device* device, guarded* image, const at_buffer* shape) {
  const float nans[4] = {NAN, NAN, NAN, NAN};
  const size_t origin[3] = {0, 0, 0}, region[3] = {shape->width, shape->height, 1};
  image->memory = at_new_image(device, shape->width, shape->height, 4, shape->component_bytes, NULL);
  return image->memory && AT_CALL(device, AT_INVALID, EnqueueFillImage, device->queue, image->memory, nans,
                                  origin, region, 0, NULL, NULL);
}

// Makes `*made`, still without memory. The caller releases it, even after a later failure.
static bool make_empty(runner* self, guarded** made, size_t size) {
  if (!(*made = calloc(1, sizeof **made))) return at_no_memory(&self->device);
  (*made)->size = size;
  (*made)->references = 1;
  return true;
}

// Makes one of a loaded Plan's own buffers, full of NaNs.
static bool make_internal(runner* self, resource* entry, size_t index) {
  at_device* device = &self->device;
  const at_buffer* shape = &entry->plan.buffers[index];
  if (!make_empty(self, &entry->memories[index], shape->size)) return false;
  guarded* made = entry->memories[index];
  if (shape->width) return make_texture(device, made, shape);
  if (at_is_sub_buffer(device, shape)) {  // Only the bands of its arena guard it.
    cl_mem arena = entry->memories[shape->arena]->whole;
    return (made->memory = at_new_sub_buffer(device, arena, self->band_bytes + shape->offset, shape->size));
  }
  // With guard bands its view would be of a copy, which misses what the launches write.
  if (at_passes(&entry->plan.stages[AT_EACH_CALL], index, AT_VIEW)) {
    return (made->memory = at_new_buffer(device, shape->size)) &&
           at_fill(device, made->memory, 0, shape->size, POISON);
  }
  return make_guarded(self, made);
}

static void release_memory(runner* self, guarded* buffer) {
  if (!buffer || --buffer->references) return;
  at_release(&self->device, &buffer->memory);
  at_release(&self->device, &buffer->whole);
  free(buffer);
}

static bool check_bands(runner* self, const guarded* buffer, bool* intact) {
  const size_t band = self->band_bytes, offsets[2] = {0, band + buffer->size};
  *intact = true;
  for (int i = 0; i < 2 && buffer->whole; ++i) {
    if (!at_read(&self->device, buffer->whole, offsets[i], self->band + band, band)) return false;
    *intact &= memcmp(self->band, self->band + band, band) == 0;
  }
  return true;
}

// The link of the list that points to the named resource, or else the NULL at the list's end.
static resource** find_link(runner* self, at_span name) {
  resource** link = &self->resources;
  while (*link && !at_same(at_text((*link)->name), name)) link = &(*link)->next;
  return link;
}

// Removes a resource. Buffers are reference-counted, so one that a loaded Plan uses outlives its name.
static void remove_resource(runner* self, resource** link) {
  resource* entry = *link;
  if (!entry) return;
  *link = entry->next;
  const size_t count = entry->memories ? entry->plan.buffer_count : 0;
  at_free_plan(&self->device, &entry->plan);
  for (size_t i = 0; i < count; ++i) release_memory(self, entry->memories[i]);
  release_memory(self, entry->buffer);
  free(entry->memories);
  free(entry->serial);
  free(entry->name);
  free(entry);
}

// Adds an empty resource at the head of the list, and removes any other of that name.
static resource* add_resource(runner* self, at_span name) {
  remove_resource(self, find_link(self, name));
  resource* entry = calloc(1, sizeof *entry);
  if (!entry || !(entry->name = at_copy(name))) {
    free(entry);
    at_no_memory(&self->device);
    return NULL;
  }
  entry->next = self->resources;
  return self->resources = entry;
}

static guarded* buffer_named(runner* self, at_span name) {
  resource* entry = *find_link(self, name);
  if (entry && entry->buffer) return entry->buffer;
  at_fail(&self->device, AT_REFUSED, "there is no buffer '%.*s'", (int)name.size, (const char*)name.data);
  return NULL;
}

static resource* plan_named(runner* self, at_span name) {
  resource* entry = *find_link(self, name);
  if (entry && entry->memories) return entry;
  at_fail(&self->device, AT_REFUSED, "there is no Plan '%.*s'", (int)name.size, (const char*)name.data);
  return NULL;
}

#endif
