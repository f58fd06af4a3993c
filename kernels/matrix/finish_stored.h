// The epilogue with a residual, for the staged results of one store.

// Applies the epilogue to the float, or the pair of 16-bit numbers, in a word.
INLINE uint finish_word(const uint sums, const uint residual, const EpilogueConstants constants) {
  if (TARGET_BYTES == 4) return as_uint(epilogue_apply(as_float(sums), as_float(residual), constants));
  if (EPILOGUE_ACTIVATION == EPILOGUE_CLAMP && EPILOGUE_RESIDUAL == EPILOGUE_BEFORE)
    return clamp_pair(add_pairs(sums, residual), EPILOGUE_LOW(constants), EPILOGUE_HIGH(constants));
  const float2 a = unpack_pair(sums), b = unpack_pair(residual);
  return pack_pair((float2)(epilogue_apply(a.x, b.x, constants), epilogue_apply(a.y, b.y, constants)));
}

INLINE Stored finish_stored(Stored sums, const Stored residual, const EpilogueConstants constants) {
#if STORE_BYTES <= 4
  return finish_word(sums, residual, constants);
#else
  EACH (i, STORE_BYTES / 4)
    ((uint*)&sums)[i] = finish_word(((uint*)&sums)[i], ((const uint*)&residual)[i], constants);
  return sums;
#endif
}
