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

// Stores at `offset` elements after `index`. Results are widened only here, so staging needs no more room.
INLINE void store_result(global Target* target, const int index, const int offset, const Stored stored) {
#ifdef OUTPUT_WIDENED  // see common/storage.h
  const int count = STORE_BYTES / 2;
  float values[8];
  EACH (i, CEIL_DIV(count, 2)) {
#if STORE_BYTES == 2
    const float2 pair = unpack_pair(stored);
#else
    const float2 pair = unpack_pair(((const uint*)&stored)[i]);
#endif
    values[2 * i] = pair.x, values[2 * i + 1] = pair.y;
  }
  EACH (i, CEIL_DIV(count, 4)) {
    STORE_ALIGNED(global, (global float*)target + index + offset + 4 * i, values + 4 * i, LESSER(count, 4))
  }
#else
  *(global Stored*)(target + index + offset) = stored;
#endif
}
