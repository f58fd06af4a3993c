// The vector type of a register tile.
//
// VECTOR   floats in a vector

#include "base.h"

#if VECTOR == 1
typedef float floatv;
#else
typedef JOIN(float, VECTOR) floatv;
#endif

#define LANE(vector, i) ((const float*)&(vector))[i]

// Wide vectors already fill a CPU's registers, so its compiler must not vectorise across work-items too.
#if VECTOR >= 8
#define VECTORISED __attribute__((vec_type_hint(floatv)))
#else
#define VECTORISED
#endif
