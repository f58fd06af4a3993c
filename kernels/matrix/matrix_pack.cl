// Packs a convolution's weights for matrix_convolution.cl.

#include "taps.h"
#include "pack.h"

kernel void matrix_pack(global const Value* restrict weights,
                        EXPONENTS_PARAMETER global Vector* restrict packed) {
  const PackedVector own = own_vector();
  if (own.gemm >= GEMMS) return;

  weights += (own.gemm * GEMM_M + min(own.filter, GEMM_M - 1)) * GEMM_CHANNELS * KERNEL_TAPS;
  Value values[VECTOR_K];
  EACH (i, VECTOR_K) {
    uint k = own.k + i;
    const int channel = peel(&k, GEMM_CHANNELS);
    const int s = own.tap % SHIFTS_X * OFFSETS_X + peel(&k, OFFSETS_X);
    const int r = own.tap / SHIFTS_X * OFFSETS_Y + peel(&k, OFFSETS_Y), t = k;
    const bool valid = own.filter < GEMM_M && t < KERNEL_DEPTH && r < KERNEL_HEIGHT && s < KERNEL_WIDTH;
    values[i] = valid ? weights[((channel * KERNEL_DEPTH + t) * KERNEL_HEIGHT + r) * KERNEL_WIDTH + s] : 0;
  }
  pack(packed, values, WEIGHT_EXPONENTS, own.gemm, own.filter);
}
