// The instruction of mma.h in standard OpenCL C, with operands rounded as on a tensor core. It defines what
// the others must compute, and lets everything around them run on any device.

#define OPEN_KERNEL

INLINE float8 decode(local const Vector* vector) {
#if FORMAT == F16
  return vload_half8(0, (local const half*)vector);
#elif FORMAT == BF16
  return (float8)(as_float4(*vector << 16), as_float4(*vector & 0xffff0000));
#else
  return (float8)(as_float4(*vector & 0xffffe000), (float4)0);
#endif
}

INLINE void mma(MMA_PARAMETERS) {
  ROLLED for (int flat = 0; flat < REPEATS_M * FRAGMENT; ++flat) {
    const int repeat = flat / FRAGMENT, i = flat % FRAGMENT;
    if (column_of(i) >= n) continue;
    float8 products = 0;
    EACH (c, 2) {
      products += decode(weights + first_vector + c * TILE_FILTERS + repeat * 64 + row_of(i)) *
                  decode(pixels + swizzled(first_b_row + column_of(i), k_slice + c));
    }
    const float4 four = products.lo + products.hi;
    accumulators->at[repeat][i] =
        (add ? accumulators->at[repeat][i] : 0) + (four.x + four.y + (four.z + four.w));
  }
}

INLINE void begin_mma(Accumulators* accumulators) {}
INLINE void end_mma(Accumulators* accumulators) {}
INLINE void fence_stores(void) {}
