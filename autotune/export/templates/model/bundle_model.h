// A whole network, written by `autotune export --model`. It needs only OpenCL 1.2, found at run time.
//
// A function that returns a string returns NULL on success, and otherwise an error message that is valid
// until the next call with that model. One thread at a time may use a model.

#ifndef BUNDLE_MODEL_H
#define BUNDLE_MODEL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BUNDLE_VERSION INSERT_VERSION

enum {
  BUNDLE_INPUTS = INSERT_INPUT_COUNT,
  BUNDLE_OUTPUTS = INSERT_OUTPUT_COUNT,
  BUNDLE_SIZES = INSERT_SIZE_COUNT
};

// A tensor has the model's own layout and type. Its `shape` reads like "1x3x224x224".
typedef struct {
  const char *name, *type, *shape;
  size_t bytes;
} bundle_tensor_info;

// The tensors at one input size.
typedef struct {
  bundle_tensor_info inputs[BUNDLE_INPUTS], outputs[BUNDLE_OUTPUTS];
} bundle_size_info;

// The tensors at the first size, and at each.
extern const bundle_tensor_info bundle_inputs[BUNDLE_INPUTS], bundle_outputs[BUNDLE_OUTPUTS];
extern const bundle_size_info bundle_sizes[BUNDLE_SIZES];

// These are OpenCL's cl_command_queue and cl_mem.
typedef struct _cl_command_queue* bundle_queue;
typedef struct _cl_mem* bundle_buffer;

typedef struct bundle_model bundle_model;

// Zero the members that you do not set.
typedef struct {
  // The weights' file, or else its bytes, which are not needed once the model is open.
  const char* weights_path;
  const void* weights;
  size_t weights_bytes;
  // Where built programs, verdicts and tuning's winners are kept. Without it, every start builds and checks.
  const char* cache_folder;
  // The caller's in-order queue. Without it, a device is opened.
  bundle_queue queue;
  // An index in bundle_sizes.
  int size;
} bundle_options;

// What serves, and why. The strings belong to the model.
typedef struct {
  const char *device, *driver;
  // The device or the family of GPUs whose Plan serves, or "none".
  const char* plan;
  // How that is known to be right here: "verified" at export, "passed" its check just now, "remembered" from
  // an earlier check, or "none".
  const char* verdict;
  // NULL, or the first Plan or else the first kernel that was passed over, on which device, and why.
  const char* warning;
} bundle_status;

// Loads the Plan that suits the device best. Unless it was verified for the device and its driver, it is
// checked first, and passed over for the next if it fails. If none passes, this fails. Close the model even
// then.
const char* bundle_open_with(bundle_model** model, const bundle_options* options);
// The same for the first size, and weights in a file.
const char* bundle_open(bundle_model** model, const char* weights_path, const char* cache_folder,
                        bundle_queue queue);
void bundle_close(bundle_model* model);
bundle_queue bundle_queue_of(const bundle_model* model);
// Whether the device and its driver are those that the kernels were chosen for.
int bundle_is_tuned_device(const bundle_model* model);
bundle_status bundle_status_of(const bundle_model* model);

// Times other kernels and work-groups for about `seconds`, checks them, and keeps the winners in the cache
// folder, where the next opening finds them. Each call goes on where the last one ended or was killed. Unless
// it is NULL, `finished` tells whether nothing is left to try.
const char* bundle_tune(bundle_model* model, double seconds, int* finished);

// Runs the network on tensors in host memory, and waits.
const char* bundle_run(bundle_model* model, const void* const inputs[BUNDLE_INPUTS],
                       void* const outputs[BUNDLE_OUTPUTS]);
// Puts the network on the queue, for tensors on the device, and does not wait. Only a network that has to
// check its inputs, as for an index that is out of range, waits to tell of that.
const char* bundle_enqueue(bundle_model* model, const bundle_buffer inputs[BUNDLE_INPUTS],
                           const bundle_buffer outputs[BUNDLE_OUTPUTS]);

#ifdef __cplusplus
}
#endif

#endif
