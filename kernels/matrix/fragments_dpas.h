// Intel's cl_intel_subgroup_matrix_multiply_accumulate, for mma_subgroup.h. A lane holds a whole column of B.
// The lanes divide each of the eight rows of A: two values of k each in subgroups of 8, and one in those
// of 16.

#if SUBGROUP == 8
typedef int RowShare;
typedef int8 FragmentA;
#else
typedef short RowShare;
typedef short8 FragmentA;
#endif
typedef int8 FragmentB;

// Older compilers have the functions, but do not declare them.
#ifndef cl_intel_subgroup_matrix_multiply_accumulate
float8 __attribute__((overloadable)) intel_sub_group_f16_f16_matrix_mad_k16(FragmentA, FragmentB, float8);
float8 __attribute__((overloadable)) intel_sub_group_bf16_bf16_matrix_mad_k16(FragmentA, FragmentB, float8);
int8 __attribute__((overloadable)) intel_sub_group_i8_i8_matrix_mad_k32(FragmentA, FragmentB, int8);
int8 __attribute__((overloadable)) intel_sub_group_i8_u8_matrix_mad_k32(FragmentA, uint8, int8);
#endif

INLINE FragmentA load_fragment_a(local const Vector* weights) {
  const int shares = SUBGROUP / 2;  // in a vector
  local const RowShare* own = (local const RowShare*)(weights + LANE / shares * TILE_FILTERS) + LANE % shares;
  RowShare rows[8];
  EACH (row, 8) rows[row] = own[row * shares];
  return vload8(0, rows);
}

INLINE FragmentB load_fragment_b(local const Vector* pixels, const int b_row, const int k_slice) {
  return as_int8(
      (uint8)(pixels[swizzled(b_row + LANE, k_slice)], pixels[swizzled(b_row + LANE, k_slice + 1)]));
}

INLINE void multiply_fragments(Sum* sums, const FragmentA a, const FragmentB b) {
#if FORMAT == U8
  vstore8(intel_sub_group_i8_u8_matrix_mad_k32(a, as_uint8(b), vload8(0, sums)), 0, sums);
#elif FORMAT == S8
  vstore8(intel_sub_group_i8_i8_matrix_mad_k32(a, b, vload8(0, sums)), 0, sums);
#elif FORMAT == F16
  vstore8(intel_sub_group_f16_f16_matrix_mad_k16(a, b, vload8(0, sums)), 0, sums);
#else
  vstore8(intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, vload8(0, sums)), 0, sums);
#endif
}
