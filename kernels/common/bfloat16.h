// Tensors of bfloat16, which is the upper half of a float. OpenCL C has no such type, so it is stored as bits
// and computed with as floats.

typedef ushort bfloat;
typedef bfloat element;

// `n` is a vector's width, or nothing for a scalar. Rounding is to nearest even, and keeps a NaN.
#define FROM_BFLOAT(n, bits) JOIN(as_float, n)(JOIN(convert_uint, n)(bits) << 16)
#define TO_BFLOAT(n, value) JOIN(convert_ushort, n)(ROUNDED_BITS(JOIN(as_uint, n)(value)) >> 16)
#define ROUNDED_BITS(bits) \
  (((bits) & 0x7fffffffu) > 0x7f800000u ? (bits) | 0x400000u : (bits) + 0x7fffu + ((bits) >> 16 & 1u))

#define READ(tensor, index) FROM_BFLOAT(, (tensor)[index])
#define LOAD_16_BIT(n, from) FROM_BFLOAT(n, *(global const ushort##n*)(from))
#define STORE_16_BIT(n, to, value) (*(global ushort##n*)(to) = TO_BFLOAT(n, value))
#define STORE_ONE_16_BIT(to, value) (*(to) = TO_BFLOAT(, value))
