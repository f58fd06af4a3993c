// Written by `autotune export`. The kernels are in the Plans, so the program needs no file.

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif

#include "bundle_layers.h"

#include <math.h>
#include <string.h>

#include "runtime/tuning.h"
#include "bundle_plans.h"

struct bundle_session {
  at_session self;
};

struct bundle_conv {
  at_layer self;
  const bundle_layer_info* info;
  bool takes_slope;
};

const bundle_layer_info bundle_layers[BUNDLE_LAYERS] = {INSERT_INFOS};

static const bool at_takes_slope[BUNDLE_LAYERS] = {INSERT_TAKES_SLOPE};
static const char at_out_of_memory[] = "the host is out of memory";

// What the public functions return: NULL if `ok`, or else the session's last error.
static const char* at_last_error(const at_session* session, bool ok) {
  return ok ? NULL : session->device.reason;
}

const char* bundle_open(bundle_session** session, bundle_queue queue) {
  if (!(*session = calloc(1, sizeof **session))) return at_out_of_memory;
  at_session* self = &(*session)->self;
  return at_last_error(self, at_open_session(self, at_bundles, queue));
}

void bundle_close(bundle_session* session) {
  if (session) at_close_session(&session->self);
  free(session);
}

bundle_queue bundle_queue_of(const bundle_session* session) { return session->self.device.queue; }

int bundle_is_tuned_device(const bundle_session* session) { return at_is_tuned_device(&session->self); }

const char* bundle_keep_programs(bundle_session* session, const char* folder) {
  return at_last_error(&session->self, at_keep_programs(&session->self.device, folder));
}

bundle_status bundle_status_of(const bundle_session* session) {
  return (bundle_status)AT_STATUS(&session->self);
}

const char* bundle_tune(bundle_session* session, double seconds, int* finished) {
  return at_last_error(&session->self, at_tune(&session->self, seconds, finished));
}

const char* bundle_create(bundle_conv** conv, bundle_session* session, bundle_layer layer) {
  *conv = NULL;
  if (!session || !session->self.device.queue) return "the session is not open";
  if ((unsigned)layer >= BUNDLE_LAYERS) return "there is no such layer";
  if (!(*conv = calloc(1, sizeof **conv))) return at_out_of_memory;
  (*conv)->info = &bundle_layers[layer];
  (*conv)->takes_slope = at_takes_slope[layer];
  at_wanted_layer wanted = {&(*conv)->self, layer};
  if (at_choose_target(&session->self, at_load_layer, &wanted)) return NULL;
  bundle_destroy(*conv);
  *conv = NULL;
  return session->self.device.reason;
}

static bool at_is_quantized(const bundle_conv* conv) { return !strcmp(conv->info->precision, "int8"); }

const char* bundle_set_weights(bundle_conv* conv, const void* weights, const void* bias) {
  if (at_is_quantized(conv)) return "an int8 layer needs its scales too; call set_quantized_weights";
  return at_last_error(conv->self.session, at_set_weights(&conv->self, weights, bias));
}

// The kernels take one table for the bias. It starts with the quantization, and ends with three words for each
// filter: the biases, the scales, and real biases, which stay zero.
const char* bundle_set_quantized_weights(bundle_conv* conv, const int8_t* weights, const float* weight_scales,
                                         const int32_t* bias, const bundle_quantization* quantization) {
  if (!at_is_quantized(conv)) return "the layer is not in int8; call set_weights";
  if (!weight_scales || !quantization) return "the scales are NULL";
  if (!(quantization->input_scale > 0 && quantization->output_scale > 0)) return "a scale must be above 0";
  const size_t size = conv->info->bias_bytes, each = 4 * (size_t)conv->info->out_channels;
  char* table = calloc(1, size);
  if (!table) return at_out_of_memory;
  memcpy(table, quantization, sizeof *quantization);
  if (bias) memcpy(table + size - 3 * each, bias, each);
  memcpy(table + size - 2 * each, weight_scales, each);
  const bool ok = at_set_weights(&conv->self, weights, table);
  free(table);
  return at_last_error(conv->self.session, ok);
}

const char* bundle_enqueue(bundle_conv* conv, bundle_buffer input, bundle_buffer output,
                           bundle_activation activation) {
  return bundle_enqueue_fused(conv, input, NULL, output, activation, 0.01f);
}

const char* bundle_enqueue_fused(bundle_conv* conv, bundle_buffer input, bundle_buffer residual,
                                 bundle_buffer output, bundle_activation activation, float slope) {
  static const float clamps[][2] = {{-INFINITY, INFINITY}, {0, INFINITY}, {0, 6}};
  if ((unsigned)activation > BUNDLE_RELU6) return "there is no such activation";
  const float leaky[2] = {slope, 0}, *constants = conv->takes_slope ? leaky : clamps[activation];
  return at_last_error(conv->self.session, at_enqueue_layer(&conv->self, input, residual, output, constants));
}

void bundle_destroy(bundle_conv* conv) {
  if (conv) at_destroy_layer(&conv->self);
  free(conv);
}

const char* bundle_allocate(bundle_session* session, bundle_buffer* buffer, size_t bytes) {
  *buffer = at_new_buffer(&session->self.device, bytes);
  return at_last_error(&session->self, *buffer != NULL);
}

const char* bundle_write(bundle_session* session, bundle_buffer buffer, const void* data, size_t bytes) {
  return at_last_error(&session->self, at_write(&session->self.device, buffer, 0, data, bytes));
}

const char* bundle_read(bundle_session* session, bundle_buffer buffer, void* data, size_t bytes) {
  return at_last_error(&session->self, at_read(&session->self.device, buffer, 0, data, bytes));
}

const char* bundle_finish(bundle_session* session) {
  return at_last_error(&session->self, at_finish(&session->self.device));
}

void bundle_release(bundle_session* session, bundle_buffer buffer) {
  at_release(&session->self.device, &buffer);
}
