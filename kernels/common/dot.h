// The dot product of a word of four pixels and a word of four int8 weights, added to a sum. See
// algorithms/dot_products.py for each instruction's record, and cpu/vector_dot.h for those of CPUs.
//
// DOT             one of the names below
// PIXEL_TYPE      uchar or char: how the instruction takes the pixels. SIGNED_PIXELS says the same.
// PIXEL_FLIP      0x80 if the input has the other type, and else 0. Flipping that bit moves every pixel and
//                 the zero point by 128, which changes no difference between them.

#define DOT_PLAIN 0
#define DOT_DP4A 1
#define DOT_SUDOT4 2
#define DOT_SDOT4 3
#define DOT_QCOM_DOT8 4
#define DOT_ARM_DOT 5
#define DOT_KHR_DOT 6
#define DOT_VNNI 7
#define DOT_PMADDWD 8

#define FLIPPED(word) ((word) ^ PIXEL_FLIP * 0x01010101u)

#if DOT == DOT_QCOM_DOT8
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
#elif DOT == DOT_ARM_DOT
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif

// Shifts take a word apart, since compilers then drop the products of bytes that they know to be zero.
#define SIGNED_BYTE(word, i) (as_int((word) << (24 - 8 * (i))) >> 24)
#define PIXEL_BYTE(word, i) (SIGNED_PIXELS ? SIGNED_BYTE(word, i) : as_int((word) >> 8 * (i) & 0xff))

static inline __attribute__((always_inline)) int dot_product(const uint pixels, const uint weights, int sum) {
#if DOT == DOT_DP4A && SIGNED_PIXELS
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pixels), "r"(weights));
#elif DOT == DOT_DP4A
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pixels), "r"(weights));
#elif DOT == DOT_SUDOT4  // RDNA 3 and later
  sum = __builtin_amdgcn_sudot4(SIGNED_PIXELS, pixels, true, weights, sum, false);
#elif DOT == DOT_SDOT4
  sum = __builtin_amdgcn_sdot4(pixels, weights, sum, false);
#elif DOT == DOT_QCOM_DOT8
  sum = qcom_dot8_acc(weights, pixels, sum);
#elif DOT == DOT_ARM_DOT
  sum += arm_dot(as_char4(pixels), as_char4(weights));
#elif DOT == DOT_KHR_DOT && SIGNED_PIXELS
  sum += dot_4x8packed_ss_int(pixels, weights);
#elif DOT == DOT_KHR_DOT
  sum += dot_4x8packed_us_int(pixels, weights);
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) sum += PIXEL_BYTE(pixels, i) * SIGNED_BYTE(weights, i);
#endif
  return sum;
}
