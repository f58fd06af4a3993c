// In a network, a layer may read or write a tensor that is stored otherwise: as the caller has it, after a
// pixel shuffle, or as a part of a concatenation of flattened images. This file redefines the indices of
// tensor.h for that. They stay linear in n, y and x.
//
// INPUT_IN_PLANES, OUTPUT_IN_PLANES   the tensor is NCHW, and its indices are not the layer's own
// INPUT_WIDENED, OUTPUT_WIDENED       it holds floats in the place of the layer's 16-bit numbers
// OUTPUT_SHUFFLE                      each pixel's filters fill a square of this side: see stored_index.h
// OUTPUT_SCATTERED                    an NHWC layer has many planes, so its stores run along the pixels
// OUTPUT_PLANE_PITCH, OUTPUT_START    the output is a part of a tensor whose planes lie this far apart

#include "tensor.h"
#include "stored_index.h"

#ifdef INPUT_IN_PLANES
#undef INPUT_INDEX
#ifdef INPUT_PADDING_MODE
#define INPUT_INDEX(n, c, y, x) stored_index(true, 1, CHANNELS, HEIGHT, WIDTH, n, c, STORED_Y(y), STORED_X(x))
#else
#define INPUT_INDEX(n, c, y, x) stored_index(true, 1, CHANNELS, HEIGHT, WIDTH, n, c, y, x)
#endif
#endif

#ifdef INPUT_WIDENED
#define FLOAT_PIXELS  // see matrix/operands.h

// One input, rounded to the layer's type.
INLINE float read_input(global const element* input, const int index) {
  ushort bits;
  STORE_ONE_16_BIT((element*)&bits, ((global const float*)input)[index]);
  return READ((const element*)&bits, 0);
}
#else
#define read_input READ
#endif

#ifndef OUTPUT_IN_PLANES
#define OUTPUT_IN_PLANES 0
#endif
#ifndef OUTPUT_START
#define OUTPUT_START 0
#endif
#ifndef OUTPUT_SHUFFLE
#define OUTPUT_SHUFFLE 1
#endif
#define OUTPUT_REORDERED (OUTPUT_IN_PLANES || OUTPUT_SHUFFLE > 1)

#ifdef OUTPUT_PLANE_PITCH
#undef ENTER_OUTPUT
#ifdef OUTPUT_WIDENED
#define ENTER_OUTPUT output = (global element*)((global float*)output + OUTPUT_START)
#else
#define ENTER_OUTPUT output += OUTPUT_START
#endif
#undef OUTPUT_INDEX
#define OUTPUT_INDEX(n, k, y, x) \
  index_in_part(OUTPUT_TENSOR_CHANNELS, OUTPUT_PLANE_PITCH, OUT_WIDTH, n, k, y, x)
#elif OUTPUT_REORDERED
#undef OUTPUT_INDEX
#define OUTPUT_INDEX(n, k, y, x) \
  stored_index(OUTPUT_IN_PLANES, OUTPUT_SHUFFLE, FILTERS, OUT_HEIGHT, OUT_WIDTH, n, k, y, x)
#endif
