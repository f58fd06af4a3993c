// Writes two adjacent results to a staging buffer in local memory, whose lines are LINE_BYTES apart. FINISHED
// results are activated on the way, unless a residual must be added first.

INLINE float2 activate_pair(const float2 pair, const EpilogueConstants constants) {
  return (float2)(epilogue_activate(pair.x, constants), epilogue_activate(pair.y, constants));
}

INLINE void stage_pair(local Vector* staging, const int line, const int along, const float2 pair,
                       const EpilogueConstants constants) {
  local char* to = (local char*)staging + (line * LINE_BYTES + along * TARGET_BYTES);
  const bool activated = FINISHED && !HAS_RESIDUAL;
  if (TARGET_BYTES == 4) {
    *(local float2*)to = activated ? activate_pair(pair, constants) : pair;
  } else if (activated && EPILOGUE_ACTIVATION == EPILOGUE_CLAMP) {
    // Rounding keeps the order of numbers, so a clamp can come after it, and take a pair at once.
    *(local uint*)to = clamp_pair(pack_pair(pair), EPILOGUE_LOW(constants), EPILOGUE_HIGH(constants));
  } else {
    *(local uint*)to = pack_pair(activated ? activate_pair(pair, constants) : pair);
  }
}
