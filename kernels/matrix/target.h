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

INLINE uint word_of(const Stored* stored, const int i) {
#if STORE_BYTES < 4
  return *stored;
#else
  return ((const uint*)stored)[i];
#endif
}

// Stores at `offset` elements after `index`. Results are widened, or scattered to the planes of their
// filters, only here, so staging needs no more room: see common/storage.h.
INLINE void store_result(global Target* target, const int index, const int offset, const Stored stored,
                         const int4 sizes) {
  const int count = STORE_BYTES / TARGET_BYTES;
#if defined(OUTPUT_WIDENED) && TARGET_BYTES == 2  // Partial sums are floats already.
  global float* to = (global float*)target + index + offset;
  float values[8];
  EACH (i, CEIL_DIV(count, 2)) {
    const float2 pair = unpack_pair(word_of(&stored, i));
    values[2 * i] = pair.x, values[2 * i + 1] = pair.y;
  }
#ifdef OUTPUT_SCATTERED
  EACH (i, count) to[OUTPUT_INDEX(0, i, 0, 0)] = values[i];
#else
  EACH (i, CEIL_DIV(count, 4)) {
    STORE_ALIGNED(global, to + 4 * i, values + 4 * i, LESSER(count, 4))
  }
#endif
#elif defined(OUTPUT_SCATTERED)
  EACH (i, count)
    target[index + offset + OUTPUT_INDEX(0, i, 0, 0)] = TARGET_BYTES == 4
                                                            ? (Target)as_float(word_of(&stored, i))
                                                            : (Target)(word_of(&stored, i / 2) >> i % 2 * 16);
#else
  *(global Stored*)(target + index + offset) = stored;
#endif
}
