// Gridded data mark a missing value with a NaN or with a huge constant, such as 1e15, 1e20 or 9.97e36. In
// float16 that is the largest number, 65504.

#if HALF && !defined(BFLOAT16_TENSORS)
#define LEAST_FILL_VALUE 65504.0f
#else
#define LEAST_FILL_VALUE 0x1p49f
#endif
