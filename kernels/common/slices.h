// In a network, a layer's input and output may be slices of wider tensors' channels, so that concatenations
// and splits need no copy. The indices of tensor.h step over the other channels. This file adds where each
// slice starts, which is an argument so that the layers of a dense block share one program.
//
// CHANNEL_SLICES   the input or the output is a slice. A residual lies in a tensor as wide as the output's.

#if CHANNEL_SLICES
// The first elements of the input, the output and the residual.
#define SLICES_PARAMETER const int4 slice_starts,
#define ENTER_INPUT input += INPUT_TENSOR_CHANNELS > CHANNELS ? slice_starts.x : 0
#if EPILOGUE_RESIDUAL
#define ENTER_OUTPUT output += slice_starts.y, residual += slice_starts.z
#else
#define ENTER_OUTPUT output += OUTPUT_TENSOR_CHANNELS > FILTERS ? slice_starts.y : 0
#endif
#else
#define SLICES_PARAMETER
#define ENTER_INPUT (void)0
#define ENTER_OUTPUT (void)0
#endif

// A convolution kernel begins with this. With split-K, it is finish_output.cl that enters the output.
#if SPLIT_K > 1
#define ENTER_SLICES ENTER_INPUT
#else
#define ENTER_SLICES ENTER_INPUT, ENTER_OUTPUT
#endif

// The elements of other channels that lie before a slice's element `index`, counted from the slice's start. A
// channel has `plane` adjacent elements, which in NHWC is one.
#define SKIPPED(index, channels, tensor_channels, plane) \
  ((int)((uint)(index) / ((channels) * (plane))) * ((tensor_channels) - (channels)) * (plane))
