// What stage_pair.h and finish_stored.h are for a quantised layer. Its accumulators hold the bits of scaled
// floats by now, or else the partial sums of split-K. Without a residual they are staged as outputs, and with
// one as they are.

typedef struct {
  global const Requantization* requantization;
  EpilogueConstants constants;
} Finishing;

#define FINISH(value, residual) \
  epilogue_output(value, residual, finishing.requantization, finishing.constants)

INLINE void stage_single(local Vector* staging, const int line, const int along, float value,
                         const Finishing finishing) {
  local char* to = (local char*)staging + (line * LINE_BYTES + along * STAGED_BYTES);
  if (FINISHED && !HAS_RESIDUAL) value = FINISH(value, 0);
  if (STAGED_BYTES == 1) *(local uchar*)to = as_uint(value);
  if (STAGED_BYTES == 4) *(local float*)to = value;
}

INLINE void stage_pair(local Vector* staging, const int line, const int along, float2 pair,
                       const Finishing finishing) {
  local char* to = (local char*)staging + (line * LINE_BYTES + along * STAGED_BYTES);
  if (FINISHED && !HAS_RESIDUAL) pair = (float2)(FINISH(pair.x, 0), FINISH(pair.y, 0));
  if (STAGED_BYTES == 1) *(local ushort*)to = (as_uint(pair.x) & 0xff) | as_uint(pair.y) << 8;
  if (STAGED_BYTES == 4) *(local float2*)to = pair;
}

#if STORE_BYTES <= 4
#define WORD_OF(stored, i) (uint)(stored)
#define STORED_OF(vector) (vector).x
#else
#define WORD_OF(stored, i) ((const uint*)&(stored))[i]
#define STORED_OF(vector) JOIN(FIRST_BYTES_, STORE_BYTES)(vector)
#define FIRST_BYTES_8(vector) (vector).lo
#define FIRST_BYTES_16(vector) (vector)
#endif

// Returns what one store writes.
INLINE Stored from_staging(local const char* staged, const Stored residual, const Finishing finishing) {
  if (!HAS_RESIDUAL) return *(local const Stored*)staged;
  const int width = LESSER(STORE_ELEMENTS, 4), in_word = 4 / TARGET_BYTES;
  Vector vector = 0;
  uint* words = (uint*)&vector;
  EACH (piece, STORE_ELEMENTS / width) {
    float values[4];
    LOAD_ALIGNED(local, values, (local const float*)staged + piece * width, width)
    EACH (lane, width) {
      const int word = (piece * width + lane) / in_word, shift = lane % in_word * 8;
#if FLOAT_OUTPUT
      words[word] = as_uint(FINISH(values[lane], as_float(WORD_OF(residual, word))));
#else
      words[word] |= (as_uint(FINISH(values[lane], (OUTPUT_TYPE)(WORD_OF(residual, word) >> shift))) & 0xff)
                     << shift;
#endif
    }
  }
  return STORED_OF(vector);
}
