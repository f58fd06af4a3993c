// Written by `autotune export --model`.

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif

#include "bundle_model.h"

#include "runtime/network.h"
#include "bundle_plans.h"

struct bundle_model {
  at_network self;
  at_extent extents[BUNDLE_INPUTS + BUNDLE_OUTPUTS];
};

const bundle_tensor_info bundle_inputs[BUNDLE_INPUTS] = {INSERT_INPUTS};
const bundle_tensor_info bundle_outputs[BUNDLE_OUTPUTS] = {INSERT_OUTPUTS};
const bundle_size_info bundle_sizes[BUNDLE_SIZES] = {INSERT_SIZES};

static const at_weights at_these_weights = {INSERT_WEIGHTS};
static const char at_not_open[] = "the model is not open";

// What the public functions return: NULL if `ok`, or else the model's last error.
static const char* at_last_error(const bundle_model* model, bool ok) {
  return ok ? NULL : model->self.session.device.reason;
}

const char* bundle_open_with(bundle_model** model, const bundle_options* options) {
  if (!(*model = calloc(1, sizeof **model))) return "the host is out of memory";
  if ((unsigned)options->size >= BUNDLE_SIZES) return "there is no such size";
  at_network* self = &(*model)->self;
  self->inputs = BUNDLE_INPUTS, self->outputs = BUNDLE_OUTPUTS, self->extents = (*model)->extents;
  const at_span weights = {options->weights, options->weights_bytes};
  return at_last_error(
      *model, at_open_session(&self->session, &at_bundles[options->size], options->queue) &&
                  at_keep_programs(&self->session.device, options->cache_folder) &&
                  (weights.data ? at_load_weights(self, at_these_weights, weights, "the memory")
                                : at_load_weights_file(self, at_these_weights, options->weights_path)));
}

const char* bundle_open(bundle_model** model, const char* weights_path, const char* cache_folder,
                        bundle_queue queue) {
  const bundle_options options = {.weights_path = weights_path, .cache_folder = cache_folder, .queue = queue};
  return bundle_open_with(model, &options);
}

void bundle_close(bundle_model* model) {
  if (model) at_unload_network(&model->self), at_close_session(&model->self.session);
  free(model);
}

bundle_queue bundle_queue_of(const bundle_model* model) { return model->self.session.device.queue; }

int bundle_is_tuned_device(const bundle_model* model) { return at_is_tuned_device(&model->self.session); }

bundle_status bundle_status_of(const bundle_model* model) {
  return (bundle_status)AT_STATUS(&model->self.session);
}

const char* bundle_tune(bundle_model* model, double seconds, int* finished) {
  if (!model || !model->self.layers) return at_not_open;
  return at_last_error(model, at_tune(&model->self.session, seconds, finished));
}

const char* bundle_run(bundle_model* model, const void* const inputs[BUNDLE_INPUTS],
                       void* const outputs[BUNDLE_OUTPUTS]) {
  if (!model || !model->self.layers) return at_not_open;
  return at_last_error(model, at_run_network(&model->self, inputs, outputs));
}

const char* bundle_enqueue(bundle_model* model, const bundle_buffer inputs[BUNDLE_INPUTS],
                           const bundle_buffer outputs[BUNDLE_OUTPUTS]) {
  if (!model || !model->self.layers) return at_not_open;
  cl_mem tensors[BUNDLE_INPUTS + BUNDLE_OUTPUTS];
  memcpy(tensors, inputs, BUNDLE_INPUTS * sizeof *tensors);
  memcpy(tensors + BUNDLE_INPUTS, outputs, BUNDLE_OUTPUTS * sizeof *tensors);
  return at_last_error(model, at_call_network(&model->self, tensors));
}
