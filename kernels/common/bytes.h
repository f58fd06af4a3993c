// The tensors of a quantised layer. `element` is the input's type, which kernels gather into words for dot.h.
// load_aligned and store_aligned serve the epilogue alone, and so have the output's type.
//
// INPUT_TYPE     uchar or char
// OUTPUT_TYPE    of the output and the residual: uchar, char or, with FLOAT_OUTPUT, float
// OUTPUT_LEAST   the least value of an 8-bit output

typedef INPUT_TYPE element;
#define INPUT_LEAST ((element)0x80 < 0 ? -128 : 0)
#define READ(tensor, index) (tensor)[index]

// `n` is a vector's width, or nothing for a scalar. An integer output is the low byte of a float's bits: see
// requantization.h.
#if FLOAT_OUTPUT
#define TO_OUTPUT(n, values) (values)
#else
#define TO_OUTPUT(n, values) JOIN(as_, JOIN(OUTPUT_TYPE, n))(JOIN(convert_uchar, n)(JOIN(as_uint, n)(values)))
#endif

INLINE void load_aligned(float* to, global const OUTPUT_TYPE* from,
                         const int count){LOAD_ALIGNED_AS(OUTPUT_TYPE, global, to, from, count)}

INLINE void store_aligned(global OUTPUT_TYPE* to, const float* from, const int count) {
  OUTPUT_TYPE values[4];
  EACH (i, count) values[i] = TO_OUTPUT(, from[i]);
  STORE_ALIGNED_AS(OUTPUT_TYPE, global, to, values, count)
}
