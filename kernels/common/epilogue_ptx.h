// The elementary functions of epilogue.h in inline PTX, for Ampere and later. A tensor-core kernel has so
// little else to do for each output that these instructions show in its time.

INLINE float epilogue_clamp(float x, const EpilogueConstants constants) {
  asm("max.NaN.f32 %0, %0, %1; min.NaN.f32 %0, %0, %2;"
      : "+f"(x)
      : "f"(EPILOGUE_LOW(constants)), "f"(EPILOGUE_HIGH(constants)));
  return x;
}

// This instruction and the reciprocal below are within two units in the last place.
INLINE float epilogue_exp2(const float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

INLINE float epilogue_sigmoid(const float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(1 + epilogue_exp2(-M_LOG2E_F * x)));
  return y;
}

// x · sigmoid(gate). For an output in half, the less exact tanh does it in one special-function instruction.
INLINE float epilogue_gated(const float x, const float gate) {
#if HALF
  float t;
  asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(0.5f * gate));
  return fma(0.5f * x, t, 0.5f * x);
#else
  return x * epilogue_sigmoid(gate);
#endif
}
