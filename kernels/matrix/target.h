// The types in which results leave a kernel.
//
// TARGET_BYTES   in one element of the target, which is a float, a byte, or a 16-bit number in FORMAT
// STORE_BYTES    in one store

#if STORE_BYTES == 16
typedef uint4 Stored;
#elif STORE_BYTES == 8
typedef uint2 Stored;
#elif STORE_BYTES == 4
typedef uint Stored;
#elif STORE_BYTES == 2
typedef ushort Stored;
#else
typedef uchar Stored;
#endif

#if TARGET_BYTES == 1
typedef uchar Target;
#elif TARGET_BYTES == 2
typedef ushort Target;
#else
typedef float Target;
#endif
