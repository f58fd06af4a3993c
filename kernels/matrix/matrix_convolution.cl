// A convolution on tensor cores, whose operands pass through local memory: matrix_gemm and matrix_direct.

#include "convolution.h"
#include "gemm.h"

kernel LAUNCH_BOUNDS void matrix_convolution(global const Value* restrict input,
                                             global const Vector* restrict weights,
                                             EXPONENTS_PARAMETER RESULT_PARAMETERS,
#ifdef ZERO_TAPS
                                             global const element* restrict plain_weights,
#endif
                                             PROLOGUE_PARAMETER SLICES_PARAMETER const int4 sizes) {
  OPEN_KERNEL;
  ENTER_SLICES;
  local SharedStorage shared ALIGNED;
  Tensors tensors = {input, weights, WEIGHT_EXPONENTS};
#ifdef ZERO_TAPS
  tensors.plain_weights = plain_weights;
#endif
#if PROLOGUE
  tensors.affine = affine;
#endif
#if SPLIT_K > 1
  tensors.target = (global Target*)partials;
#ifdef QUANTIZED
  tensors.bias = bias;
#endif
#else
  tensors.target = (global Target*)output, tensors.bias = bias, tensors.constants = epilogue_constants;
#if EPILOGUE_RESIDUAL
  tensors.residual = (global const Target*)residual;
#endif
#endif
  main_loop(&shared, &tensors, sizes);
}
