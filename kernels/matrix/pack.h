// Packs the weights as weights.h lays them out, with a work-item for each vector.

#include "weights.h"

typedef struct {
  int gemm, filter, tap, k;  // of the vector's first value; past the last vector, gemm is GEMMS or more
} PackedVector;

INLINE PackedVector own_vector(void) {
  uint index = get_global_id(0);
#ifdef FILTERS_OUTERMOST  // A step is then [TILE_FILTERS][K_SLICES].
  const int k_slice = peel(&index, K_SLICES), row = peel(&index, TILE_FILTERS);
#else
  const int row = peel(&index, TILE_FILTERS), k_slice = peel(&index, K_SLICES);
#endif
  const int tap = peel(&index, STEP_TAPS), step = peel(&index, SPLIT_K * K_STEPS);
  const int filter = peel(&index, FILTER_TILES) * TILE_FILTERS + filter_of(row);
  const PackedVector own = {index, filter, tap, step * TILE_K + k_slice * VECTOR_K};
  return own;
}

INLINE void pack(global Vector* packed, const Value* values, global const uint* weight_exponents,
                 const int gemm, const int filter) {
  const uint index = get_global_id(0);
  Vector parts[OPERAND_PARTS];
  encode(parts, values, SCALED ? scale_for(weight_exponents[gemm * GEMM_M + min(filter, GEMM_M - 1)]) : 1);
  EACH (part, OPERAND_PARTS)
    packed[(index / A_PART_VECTORS * OPERAND_PARTS + part) * A_PART_VECTORS + index % A_PART_VECTORS] =
        parts[part];
}
