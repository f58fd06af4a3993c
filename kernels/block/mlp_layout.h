// The packed weights of matrix_mlp.cl: a stage for each CHUNK wide channels, which is one bulk copy, and then
// the projection's biases.

#include "packing.h"

typedef struct {
  uint4 expand[CHANNELS / 8][CHUNK];  // K slices of the chunk's filters
  uint4 project[CHUNK / 8][FILTERS];  // the chunk's K slices of all filters, with a run of 4
  float4 bias[CHUNK / 8][4];          // the expansion's
} Stage;

#define WIDE_RUN (WIDE_OUTPUT ? 8 : 2)  // of filter_at, for the wide channels
#define CHUNKS (WIDE_CHANNELS / CHUNK)
