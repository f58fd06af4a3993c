// The operands of an MMA instruction. They lie in vectors of 16 bytes, each with VECTOR_K consecutive values
// of k for one filter or one pixel. A vector's worth of k is a K slice, and an instruction takes two: MMA_K.
//
// FORMAT                 of the values: F16, BF16 or TF32, or U8 or S8 for pixels whose weights are S8
// VALUE_TYPES, SUM_TYPE  PTX's names for the types of A and B, and for that of the accumulators
// OPERAND_PARTS          2 for split precision: a float is the sum of a high and a low value, and a product
//                        takes three instructions
// FLOAT_PIXELS           defined if the values come as floats, although FORMAT has 16 bits
// PTX                    the kernel may use inline PTX, for Ampere and later

#include "scales.h"

#define QUOTE(word) #word
#define QUOTED(word) QUOTE(word)

#define F16 0
#define BF16 1
#define TF32 2
#define U8 3
#define S8 4

#define SCALED (FORMAT == F16 && OPERAND_PARTS == 2)  // see scales.h
#ifdef FLOAT_PIXELS
#define FROM_FLOATS 1
#else
#define FROM_FLOATS (FORMAT == TF32 || OPERAND_PARTS == 2)
#endif

typedef uint4 Vector;

// A tensor's element on its way into a vector. 16-bit numbers and bytes stay as they are.
#if FROM_FLOATS
#define VALUE float
#elif FORMAT >= U8
#define VALUE uchar
#else
#define VALUE ushort
#endif
typedef VALUE Value;

// An accumulator, and the same as an operand of an asm statement.
#if FORMAT >= U8
typedef int Sum;
#define SUM_OPERAND(sum) "+r"(sum)
#else
typedef float Sum;
#define SUM_OPERAND(sum) "+f"(sum)
#endif

// The nearest float that has `dropped` zeros at the end of its mantissa.
INLINE uint rounded(const float value, const int dropped) {
  const uint bits = value == value ? as_uint(value) + (1u << (dropped - 1)) : ~0u;
  return bits >> dropped << dropped;
}

#if PTX
#define EPILOGUE_PTX
#endif

#define BFLOAT_PAIRS (FORMAT == BF16)
#include "pairs.h"

// Makes OPERAND_PARTS vectors of VECTOR_K values. `scale` applies only to SCALED operands.
INLINE void encode(Vector* parts, const Value* values, const float scale) {
  uint high[4], low[4];
  EACH (i, 4) {
#if FORMAT == TF32
    high[i] = rounded(values[i], 13);
    low[i] = as_uint(values[i] - as_float(high[i]));  // The instruction drops its last bits.
#elif FROM_FLOATS
    const float2 pair = (float2)(values[2 * i], values[2 * i + 1]) * (SCALED ? scale : 1);
    high[i] = pack_pair(pair);
    low[i] = pack_pair(pair - unpack_pair(high[i]));
#elif FORMAT >= U8
    high[i] = low[i] = 0;
    EACH (byte, 4) high[i] |= (uint)values[4 * i + byte] << 8 * byte;
#else
    high[i] = low[i] = values[2 * i] | (uint)values[2 * i + 1] << 16;
#endif
  }
  parts[0] = (Vector)(high[0], high[1], high[2], high[3]);
  if (OPERAND_PARTS == 2) parts[OPERAND_PARTS - 1] = (Vector)(low[0], low[1], low[2], low[3]);
}
