// Runs a Plan on seeded noise, and compares its outputs with values that export/checks.py recorded. The host
// makes the noise and judges the outputs, since a faulty driver cannot vouch for itself.
//
//   noise      for each of the caller's buffers but the outputs: its bytes or none, type, seed, scale, mean
//   expected   for each output: type, whether all of it is finite, tolerance, misses allowed, list of (index,
//   value) type       kind, bytes in an element

#ifndef AT_CHECK_H
#define AT_CHECK_H

#include "layer.h"

enum { AT_UNSIGNED, AT_SIGNED, AT_FLOAT, AT_HALF, AT_BFLOAT, AT_DOUBLE };

// Stands for a NaN or an infinity, which an app's compiler may assume never to occur.
#define AT_NOT_FINITE 1e100

typedef union {
  uint32_t bits;
  float value;
} at_float;

typedef union {
  uint64_t bits;
  double value;
} at_double;

static inline double at_real(at_reader* reader) { return (at_double){at_number(reader)}.value; }

// Drops a number's lowest bits, and rounds to the nearest even.
static inline uint64_t at_rounded(uint64_t bits, int dropped) {
  return (bits + at_bit(dropped - 1) - 1 + (bits >> dropped & 1)) >> dropped;
}

// Element `index` of the noise of kernels/checking/noise.cl.
static inline float at_noise(uint32_t index, uint32_t seed, float scale) {
  uint32_t bits = index + seed * 0x9e3779b9u;
  bits = (bits ^ bits >> 16) * 0x85ebca6bu;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  bits ^= bits >> 16;
  return (float)((int32_t)bits >> 7 | 1) * 0x1p-24f * scale;
}

// The bits of a number in a type. An integer is never negative.
static inline uint64_t at_encoded(float value, size_t kind) {
  const at_float number = {.value = value};
  if (kind == AT_FLOAT) return number.bits;
  if (kind == AT_BFLOAT) return at_rounded(number.bits, 16);
  if (kind == AT_DOUBLE) return (at_double){.value = number.value}.bits;
  const at_float magnitude = {number.bits & 0x7fffffff};
  if (kind != AT_HALF) return at_rounded((uint64_t)(magnitude.value * 0x1p32), 32);
  return number.bits >> 31 << 15 | at_rounded((at_float){.value = magnitude.value * 0x1p-112f}.bits, 13);
}

static inline double at_element(const unsigned char* data, size_t index, size_t kind, size_t bytes) {
  uint64_t bits = 0;
  for (size_t i = 0; i < bytes; ++i) bits |= (uint64_t)data[index * bytes + i] << 8 * i;
  const uint64_t sign = at_bit(8 * bytes - 1);
  if (kind == AT_UNSIGNED) return (double)bits;
  if (kind == AT_SIGNED) return (double)(int64_t)((bits ^ sign) - sign);
  if (kind == AT_DOUBLE) return (bits >> 52 & 0x7ff) == 0x7ff ? AT_NOT_FINITE : (at_double){bits}.value;
  if (kind == AT_HALF) {
    const at_float scaled = {(uint32_t)((bits & sign) << 16 | (bits & ~sign) << 13)};
    return (bits >> 10 & 0x1f) == 0x1f ? AT_NOT_FINITE : scaled.value * 0x1p112;
  }
  const at_float number = {(uint32_t)(kind == AT_BFLOAT ? bits << 16 : bits)};
  return (number.bits >> 23 & 0xff) == 0xff ? AT_NOT_FINITE : number.value;
}

static inline bool at_write_noise(at_device* device, at_reader* noise, cl_mem memory, size_t size) {
  const at_span given = at_bytes(noise);
  const size_t kind = at_size(noise), bytes = at_size(noise), seed = at_size(noise);
  const float scale = (float)at_real(noise), mean = (float)at_real(noise);
  if (given.size) return at_write(device, memory, 0, given.data, given.size);
  unsigned char* data = malloc(size);
  if (!data) return at_no_memory(device);
  for (size_t index = 0; index < size / bytes; ++index) {
    const uint64_t bits = at_encoded(mean + at_noise((uint32_t)index, (uint32_t)seed, scale), kind);
    for (size_t i = 0; i < bytes; ++i) data[index * bytes + i] = (unsigned char)(bits >> 8 * i);
  }
  const bool ok = at_write(device, memory, 0, data, size);
  free(data);
  return ok;
}

// Makes a bench: a layer that holds the caller's tensors of a Plan, full of noise. This fails only if the
// device is full or lost, which is no Plan's fault.
static inline bool at_create_bench(at_layer* bench, at_session* session, at_span serial,
                                   const at_recording* check) {
  at_device* device = &session->device;
  at_reader noise = {check->noise, false};
  bool ok = at_read_layer(bench, session, serial);
  for (size_t i = 0; ok && i < bench->plan.buffer_count && bench->plan.buffers[i].role <= AT_OUTPUT; ++i) {
    const at_buffer* buffer = &bench->plan.buffers[i];
    ok = (bench->memories[i] = at_new_buffer(device, buffer->size)) &&
         (buffer->role == AT_OUTPUT || at_write_noise(device, &noise, bench->memories[i], buffer->size));
  }
  if (!ok) device->status = AT_INTERRUPTED;
  return ok;
}

// Fills a layer's own buffers of a role with NaNs, so that what a kernel fails to write shows.
static inline bool at_poison(at_layer* layer, size_t role) {
  for (size_t i = 0; i < layer->plan.buffer_count; ++i) {
    const at_buffer* buffer = &layer->plan.buffers[i];
    if (buffer->role != role || buffer->width) continue;
    if (!at_fill(&layer->session->device, layer->memories[i], 0, buffer->size, 0xff)) return false;
  }
  return true;
}

// Judges one output. A value that is off by the tolerance or more is one miss, and a nearer one the square of
// its share of that. So this bounds the norm of the error as well as its outliers.
static inline bool at_agrees(at_device* device, at_reader* expected, const unsigned char* data, size_t size) {
  const size_t kind = at_size(expected), bytes = at_size(expected), finite = at_size(expected);
  const double tolerance = at_real(expected), allowed = at_real(expected);
  for (size_t index = 0; finite && index < size / bytes; ++index) {
    if (at_element(data, index, kind, bytes) == AT_NOT_FINITE)
      return at_fail(device, AT_REFUSED, "an output is not finite, or was never written");
  }
  double misses = 0;
  for (size_t count = at_count(expected); count; --count) {
    const double found = at_element(data, at_size(expected), kind, bytes);
    const double share = (found - at_real(expected)) / tolerance;
    misses += share * share < 1 ? share * share : 1;
  }
  return misses <= allowed || at_fail(device, AT_REFUSED, "it computes wrong values");
}

static inline bool at_has_expected_outputs(at_layer* bench, const at_recording* check) {
  at_device* device = &bench->session->device;
  at_reader expected = {check->expected, false};
  bool ok = true;
  for (size_t i = 0; ok && i < bench->plan.buffer_count; ++i) {
    const size_t size = bench->plan.buffers[i].size;
    if (bench->plan.buffers[i].role != AT_OUTPUT) continue;
    unsigned char* data = malloc(size);
    ok = data ? at_read(device, bench->memories[i], 0, data, size) && at_agrees(device, &expected, data, size)
              : at_no_memory(device);
    free(data);
  }
  return ok;
}

// Creates a step's candidate on the bench's tensors, runs it and checks it. The caller destroys the layer.
static inline bool at_try_candidate(at_layer* layer, at_layer* bench, const at_step* step, size_t candidate) {
  at_device* device = &bench->session->device;
  at_plan* plan = &layer->plan;
  bool ok = at_create_layer(layer, bench->session, step->candidates[candidate].trial, NULL);
  for (size_t i = 0; ok && i < plan->buffer_count && plan->buffers[i].role <= AT_OUTPUT; ++i)
    ok = at_bind_buffer(device, plan, i, bench->memories[i]);
  return ok && at_bind_constants(layer, step->check.constants) && at_poison(bench, AT_OUTPUT) &&
         at_poison(layer, AT_SCRATCH) && at_enqueue(device, &plan->stages[AT_PREPARE], 0, NULL) &&
         at_enqueue(device, &plan->stages[AT_EACH_CALL], 0, NULL) &&
         at_has_expected_outputs(bench, &step->check);
}

#endif
