// AMD's WMMA in waves of 32, for mma_subgroup.h. Lanes l and l + 16 both hold row l of A and column l of B.
// On RDNA 3 each has all 16 values of k. On RDNA 4 each has eight, and any eight will do if A and B agree.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#if INSTRUCTION == WMMA_RDNA3
typedef uint8 Fragment;
#define WMMA_F16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(a), as_half16(b), c)
#define WMMA_BF16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(a), as_short16(b), c)
#define WMMA_BYTES(a, b, c) \
  __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, as_int4(a), FORMAT == S8, as_int4(b), c, false)
#else
typedef uint4 Fragment;
#define WMMA_F16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(a), as_half8(b), c)
#define WMMA_BF16(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(a), as_short8(b), c)
#define WMMA_BYTES(a, b, c) \
  __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, as_int2(a), FORMAT == S8, as_int2(b), c, false)
#endif
typedef Fragment FragmentA, FragmentB;

INLINE FragmentA load_fragment_a(local const Vector* weights) {
#if INSTRUCTION == WMMA_RDNA3
  return (Fragment)(weights[LANE % 16], weights[LANE % 16 + TILE_FILTERS]);
#else
  return weights[LANE % 16 + LANE / 16 * TILE_FILTERS];
#endif
}

INLINE FragmentB load_fragment_b(local const Vector* pixels, const int b_row, const int k_slice) {
  const int row = b_row + LANE % 16;
#if INSTRUCTION == WMMA_RDNA3
  return (Fragment)(pixels[swizzled(row, k_slice)], pixels[swizzled(row, k_slice + 1)]);
#else
  return pixels[swizzled(row, k_slice + LANE / 16)];
#endif
}

INLINE void multiply_fragments(Sum* sums, const FragmentA a, const FragmentB b) {
#if FORMAT >= U8  // An instruction takes 16 values of k, and a fragment has 32.
  vstore8(WMMA_BYTES(a.hi, b.hi, WMMA_BYTES(a.lo, b.lo, vload8(0, sums))), 0, sums);
#else
  const float8 c = vload8(0, sums);
  vstore8(FORMAT == F16 ? WMMA_F16(a, b, c) : WMMA_BF16(a, b, c), 0, sums);
#endif
}
