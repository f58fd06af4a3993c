// Where the elements of the input and the output lie.
//
// BATCH, HEIGHT and WIDTH are constants in a program for one input size. In a program for dynamic shapes
// they are read from the kernel's argument `sizes`, so they may not appear in #if or in an array's size.
//
// NHWC                     the channels of a pixel are adjacent, rather than the pixels of a row
// INPUT_TENSOR_CHANNELS    CHANNELS, or more where the input is a slice of a tensor: see common/slices.h
// OUTPUT_TENSOR_CHANNELS   likewise for FILTERS

#include "base.h"
#include "common/slices.h"

#define SPAN_HEIGHT ((KERNEL_HEIGHT - 1) * DILATION_Y + 1)
#define SPAN_WIDTH ((KERNEL_WIDTH - 1) * DILATION_X + 1)
#ifdef TRANSPOSED_LAYER  // The extras are the output's size, less the input's times the stride.
#define OUT_HEIGHT (HEIGHT * STRIDE_Y + EXTRA_ROWS)
#define OUT_WIDTH (WIDTH * STRIDE_X + EXTRA_COLUMNS)
#else
#define OUT_HEIGHT ((HEIGHT + PAD_TOP + PAD_BOTTOM - SPAN_HEIGHT) / STRIDE_Y + 1)
#define OUT_WIDTH ((WIDTH + PAD_LEFT + PAD_RIGHT - SPAN_WIDTH) / STRIDE_X + 1)
#endif
#define GROUP_CHANNELS (CHANNELS / GROUPS)
#define GROUP_FILTERS (FILTERS / GROUPS)

#if NHWC
#define INPUT_INDEX(n, c, y, x) ((((n) * HEIGHT + (y)) * WIDTH + (x)) * INPUT_TENSOR_CHANNELS + (c))
#define OUTPUT_INDEX(n, k, y, x) ((((n) * OUT_HEIGHT + (y)) * OUT_WIDTH + (x)) * OUTPUT_TENSOR_CHANNELS + (k))
#else
#define INPUT_INDEX(n, c, y, x) ((((n) * INPUT_TENSOR_CHANNELS + (c)) * HEIGHT + (y)) * WIDTH + (x))
#define OUTPUT_INDEX(n, k, y, x) ((((n) * OUTPUT_TENSOR_CHANNELS + (k)) * OUT_HEIGHT + (y)) * OUT_WIDTH + (x))
#endif

// False in the padding. Negative coordinates wrap around to large ones.
#define INSIDE(y, x) (((uint)(y) < (uint)HEIGHT) & ((uint)(x) < (uint)WIDTH))

#ifdef INPUT_PADDING_MODE
#include "common/padding.h"
#endif
#ifdef CONVOLUTION_3D
#include "common/volume.h"
#endif
