// Tuned convolution layers, written by `autotune export`. They need only OpenCL 1.2, found at run time.
//
// A function that returns a string returns NULL on success, and otherwise an error message that is valid
// until the next call with that session. One thread at a time may use a session and its convolutions.

#ifndef NET_LAYERS_H
#define NET_LAYERS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NET_VERSION 1

typedef enum {
  // batch 1, 2 to 2 channels, 4x4 input, 1x1 kernel
  NET_LAYER_1_2_4_4_2_1_1,

  NET_LAYERS  // How many there are.
} net_layer;

typedef enum { NET_LINEAR, NET_RELU, NET_RELU6 } net_activation;

typedef struct {
  const char *name, *precision, *layout;
  int count;  // How often the network repeats it.
  int batch, in_channels, height, width, out_channels, out_height, out_width;
  size_t element_bytes, input_bytes, weights_bytes, bias_bytes, output_bytes;
  int depth, out_depth;  // 1 unless it is 3-D.
} net_layer_info;

extern const net_layer_info net_layers[NET_LAYERS];

// These are OpenCL's cl_command_queue and cl_mem.
typedef struct _cl_command_queue* net_queue;
typedef struct _cl_mem* net_buffer;

typedef struct net_session net_session;
typedef struct net_conv net_conv;

// Works on the caller's in-order queue or, given NULL, opens a device. Close the session even if this fails.
const char* net_open(net_session** session, net_queue queue);
// Destroy the session's convolutions first.
void net_close(net_session* session);
net_queue net_queue_of(const net_session* session);
// Whether the device and its driver are those that the kernels were chosen for.
int net_is_tuned_device(const net_session* session);
// Keeps the programs that are built from now on in a folder, so that the next start is quick.
const char* net_keep_programs(net_session* session, const char* folder);

// Builds a layer's kernels. Create a repeated layer once for each set of weights.
const char* net_create(net_conv** conv, net_session* session, net_layer layer);
// Copies weights, [out_channels][in_channels / groups][rows][columns], and a bias or NULL from host memory.
// A 3-D layer's weights have [slices] before [rows].
// A transposed layer's weights are [in_channels][out_channels / groups][rows][columns].
// An image filter has one float bias, and float weights: [rows][columns], or [rows + columns] if separable.
const char* net_set_weights(net_conv* conv, const void* weights, const void* bias);
// Puts the layer on the queue, and does not wait.
const char* net_enqueue(net_conv* conv, net_buffer input, net_buffer output,
                           net_activation activation);
void net_destroy(net_conv* conv);

// For programs with no OpenCL code of their own. Writing and reading wait for what was enqueued before.
const char* net_allocate(net_session* session, net_buffer* buffer, size_t bytes);
const char* net_write(net_session* session, net_buffer buffer, const void* data, size_t bytes);
const char* net_read(net_session* session, net_buffer buffer, void* data, size_t bytes);
const char* net_finish(net_session* session);
void net_release(net_session* session, net_buffer buffer);

#ifdef __cplusplus
}
#endif

#endif
