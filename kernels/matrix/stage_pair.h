// Writes two adjacent results to a staging buffer in local memory, whose lines are LINE_BYTES apart. FINISHED
// results are activated on the way, unless a residual must be added first.

INLINE float2 activate_pair(const float2 pair, const float2 range) {
  return (float2)(epilogue_activate(pair.x, range), epilogue_activate(pair.y, range));
}

INLINE void stage_pair(local Vector* staging, const int line, const int along, const float2 pair,
                       const float2 range) {
  local char* to = (local char*)staging + (line * LINE_BYTES + along * TARGET_BYTES);
  const bool activated = FINISHED && !HAS_RESIDUAL;
  if (TARGET_BYTES == 4) {
    *(local float2*)to = activated ? activate_pair(pair, range) : pair;
  } else if (activated && EPILOGUE_ACTIVATION == EPILOGUE_CLAMP) {
    // Rounding keeps the order of numbers, so a clamp can come after it, and take a pair at once.
    *(local uint*)to = clamp_pair(pack_pair(pair), range.x, range.y);
  } else {
    *(local uint*)to = pack_pair(activated ? activate_pair(pair, range) : pair);
  }
}
