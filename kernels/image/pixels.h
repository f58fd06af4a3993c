// Loads and stores one value of an image, as a float. `type` is uchar, char, ushort, half or float.

#include "base.h"

#define READ_AS(type, from, index) JOIN(READ_, type)((from) + (index))
#define READ_uchar(from) ((float)*(from))
#define READ_char(from) ((float)*(from))
#define READ_ushort(from) ((float)*(from))
#define READ_half(from) vload_half(0, from)
#define READ_float(from) (*(from))

// An integer is rounded to nearest, and saturates.
#define WRITE_AS(type, to, index, value) JOIN(WRITE_, type)((to) + (index), value)
#define WRITE_uchar(to, value) (*(to) = convert_uchar_sat_rte(value))
#define WRITE_char(to, value) (*(to) = convert_char_sat_rte(value))
#define WRITE_ushort(to, value) (*(to) = convert_ushort_sat_rte(value))
#define WRITE_half(to, value) vstore_half(value, 0, to)
#define WRITE_float(to, value) (*(to) = (value))

#ifdef BFLOAT16_TENSORS  // No image has this type, but the tensors that are checked may.
#define READ_bfloat(from) READ(from, 0)
#define WRITE_bfloat(to, value) (*(to) = TO_BFLOAT(, value))
#endif
