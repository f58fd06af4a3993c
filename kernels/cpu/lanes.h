// Vectors of a pixel's channels or of a row's pixels: their loads, and their stores through the epilogue.
// Where the elements are not adjacent in memory or do not fill the vector, they move one by one.

#include "tensor.h"
#include "vector.h"

// The epilogue's arithmetic is as valid for vectors, and a CPU's compiler does not join scalar lanes by
// itself.
#define EPILOGUE_VALUE floatv
#include "common/epilogue_values.h"

// A work-group is one work-item, which a core runs from start to end.
#define CPU_KERNEL kernel VECTORISED __attribute__((reqd_work_group_size(1, 1, 1))) void

#ifdef BFLOAT16_TENSORS
#define LOAD_VECTOR(from) FROM_BFLOAT(VECTOR, JOIN(vload, VECTOR)(0, from))
#define STORE_VECTOR(to, vector) JOIN(vstore, VECTOR)(TO_BFLOAT(VECTOR, vector), 0, to)
#elif HALF
#define LOAD_VECTOR(from) JOIN(vload_half, VECTOR)(0, from)
#define STORE_VECTOR(to, vector) JOIN(vstore_half, VECTOR)(vector, 0, to)
#else
#define LOAD_VECTOR(from) JOIN(vload, VECTOR)(0, from)
#define STORE_VECTOR(to, vector) JOIN(vstore, VECTOR)(vector, 0, to)
#endif

typedef union {
  floatv vector;
  float lane[VECTOR];
} Lanes;

// `count` elements that lie `step` apart, and then zeros.
INLINE floatv load_lanes(global const element* from, const int step, const int count) {
  if (step == 1 && count >= VECTOR) return LOAD_VECTOR(from);
  Lanes lanes = {0};
  ROLLED for (int i = 0; i < LESSER(count, VECTOR); ++i) lanes.lane[i] = READ(from, i * step);
  return lanes.vector;
}

// The epilogue for `count` outputs that lie `step` apart, from `index` on. The sums include their bias.
INLINE void finish_lanes(const floatv sums, const int index, const int step, const int count,
                         OUTPUT_PARAMETERS) {
#if EPILOGUE_RESIDUAL
  const floatv values = epilogue_apply(sums, load_lanes(residual + index, step, count), epilogue_constants);
#else
  const floatv values = epilogue_apply(sums, (floatv)0, epilogue_constants);
#endif
  if (step == 1 && count >= VECTOR) {
    STORE_VECTOR(output + index, values);
  } else {
    const Lanes lanes = {values};
    ROLLED for (int i = 0; i < LESSER(count, VECTOR); ++i)
        store_aligned(output + index + i * step, lanes.lane + i, 1);
  }
}

INLINE void finish_channels(const floatv sums, const int index, const int count, OUTPUT_PARAMETERS,
                            const int4 sizes) {
  finish_lanes(sums, index, OUTPUT_INDEX(0, 1, 0, 0), count, OUTPUT_ARGUMENTS);
}
