// The types in which results leave a kernel.
//
// TARGET_BYTES   in one element of the target, which is a float or a 16-bit number in the operands' FORMAT
// STORE_BYTES    in one store

#if STORE_BYTES == 16
typedef uint4 Stored;
#elif STORE_BYTES == 8
typedef uint2 Stored;
#elif STORE_BYTES == 4
typedef uint Stored;
#else
typedef ushort Stored;
#endif

#if TARGET_BYTES == 2
typedef ushort Target;
#else
typedef float Target;
#endif
