// Winograd's GEMMs M[t] = U[t]ᵀ V[t] on tensor cores. A consumer's tile is one panel of V.
//
// V and M hold floats at every precision, so no transform can overflow: see winograd/workspace.h.

#include "winograd/winograd.h"
#include "winograd/workspace.h"

#define GEMMS POSITIONS
#define GEMM_M FILTERS
#define PIXEL_TILES TILE_PANELS
#define STEP_TAPS 1
#define TAP_SHIFT(tap) 0
#define SPLIT_STRIDE 0

#include "iterators.h"
#include "weights.h"

typedef int Origin;

INLINE Origin origin_of(const int position, const int panel, const int b_row, const int4 sizes) {
  return position * V_POSITION + min(panel, TILE_PANELS - 1) * PADDED_K * PANEL_PIXELS + b_row;
}

INLINE Access b_access(const Origin origin, const int step, const int k_slice, const int lane,
                       const int4 sizes) {
  const Access access = {origin + (step * TILE_K + k_slice * VECTOR_K + lane) * PANEL_PIXELS, true};
  return access;
}

INLINE Access c_access(const int position, const int filter, const int panel, const int column,
                       const int4 sizes) {
  const Access access = {position * M_POSITION + filter * PADDED_TILES + panel * PANEL_PIXELS + column,
                         WARPGROUPS_N == 1 || panel < TILE_PANELS};
  return access;
}

#include "gemm.h"

kernel LAUNCH_BOUNDS void matrix_winograd(global const float* restrict v, global const Vector* restrict u,
                                          EXPONENTS_PARAMETER global float* restrict m,
                                          SLICES_PARAMETER const int4 sizes) {
  OPEN_KERNEL;
  local SharedStorage shared ALIGNED;
  const Tensors tensors = {.source = v, .weights = u, .weight_exponents = WEIGHT_EXPONENTS, .target = m};
  main_loop(&shared, &tensors, sizes);
}
