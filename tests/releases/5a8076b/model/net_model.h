// A whole network, written by `autotune export --model`. It needs only OpenCL 1.2, found at run time.
//
// A function that returns a string returns NULL on success, and otherwise an error message that is valid
// until the next call with that model. One thread at a time may use a model.

#ifndef NET_MODEL_H
#define NET_MODEL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NET_VERSION 1

enum { NET_INPUTS = 1, NET_OUTPUTS = 1 };

// A tensor has the model's own layout and type. Its `shape` reads like "1x3x224x224".
typedef struct {
  const char *name, *type, *shape;
  size_t bytes;
} net_tensor_info;

extern const net_tensor_info net_inputs[NET_INPUTS], net_outputs[NET_OUTPUTS];

// These are OpenCL's cl_command_queue and cl_mem.
typedef struct _cl_command_queue* net_queue;
typedef struct _cl_mem* net_buffer;

typedef struct net_model net_model;

// Builds the kernels, and loads the weights from their file. With a `cache_folder`, built programs are kept
// there for the next start. It works on the caller's in-order queue or, given NULL, opens a device. Close the
// model even if this fails.
const char* net_open(net_model** model, const char* weights_path, const char* cache_folder,
                        net_queue queue);
void net_close(net_model* model);
net_queue net_queue_of(const net_model* model);
// Whether the device and its driver are those that the kernels were chosen for.
int net_is_tuned_device(const net_model* model);

// Runs the network on tensors in host memory, and waits.
const char* net_run(net_model* model, const void* const inputs[NET_INPUTS],
                       void* const outputs[NET_OUTPUTS]);
// Puts the network on the queue, for tensors on the device, and does not wait.
const char* net_enqueue(net_model* model, const net_buffer inputs[NET_INPUTS],
                           const net_buffer outputs[NET_OUTPUTS]);

#ifdef __cplusplus
}
#endif

#endif
