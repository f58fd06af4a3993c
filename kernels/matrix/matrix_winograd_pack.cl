// Transforms the weights, U = G g Gᵀ, and packs them for matrix_winograd.cl. A work-item makes the same
// vector of every position.
//
//   factors  [positions][TAPS]    the Kronecker product of the two G

#include "winograd/winograd.h"

#define TAPS (TAPS_Y * TAPS_X)
#define GEMM_M FILTERS
#define STEP_TAPS 1

#include "pack.h"

kernel void matrix_winograd_pack(global const element* restrict weights, global const float* restrict factors,
                                 EXPONENTS_PARAMETER global Vector* restrict packed) {
  const PackedVector own = own_vector();
  if (own.gemm > 0) return;

  float taps[VECTOR_K][TAPS];
  EACH (i, VECTOR_K)
    EACH (tap, TAPS)
      taps[i][tap] = weight_at(weights, own.filter, phase_of(own.k + i), tap / TAPS_X, tap % TAPS_X);

  ROLLED for (int position = 0; position < POSITIONS; ++position) {
    float values[VECTOR_K];
    EACH (i, VECTOR_K) {
      values[i] = 0;
      EACH (tap, TAPS) values[i] = fma(factors[position * TAPS + tap], taps[i][tap], values[i]);
    }
    pack(packed + position * FILTER_TILES * K_STEPS * A_STAGE_VECTORS, values, WEIGHT_EXPONENTS, position,
         own.filter);
  }
}
