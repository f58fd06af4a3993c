// A block's layers in one kernel: a 1×1 expansion, a depthwise layer and a 1×1 projection, or any two of
// them. CHANNELS and FILTERS are those of the block's input and output, and the kernel, stride, dilation and
// padding are the depthwise layer's. It pads the wide tensor with zeros, or in int8 with their zero point.
// The epilogue is the last layer's.
//
// HAS_EXPAND, HAS_DEPTHWISE, HAS_PROJECT   the layers that it has
// WIDE_CHANNELS                            the channels between them
// EXPAND_ACTIVATION, EXPAND_CONSTANTS      what follows the expansion, and the same for the depthwise layer
// EXPAND_GAINS, DEPTHWISE_GAINS            as EPILOGUE_GAINS, for those layers where they are not the last

#include "epilogue_values.h"

#ifndef EXPAND_GAINS
#define EXPAND_GAINS 0
#endif
#ifndef DEPTHWISE_GAINS
#define DEPTHWISE_GAINS 0
#endif

// The activations of the layers other than the last, on sums that include their bias.
#define AFTER_EXPAND(x) epilogue_function(EXPAND_ACTIVATION, x, EXPAND_CONSTANTS)
#define AFTER_DEPTHWISE(x) epilogue_function(DEPTHWISE_ACTIVATION, x, DEPTHWISE_CONSTANTS)
