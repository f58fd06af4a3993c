// What turns reference.cl into the reference for a quantised layer. That sums whole numbers, which a float
// holds exactly at the sizes of the checker's noise. Each kernel here has a work-item for each element.

kernel void dequantize(global const uchar* bytes, global float* reals, const uint count, const int is_signed,
                       const float zero_point, const float scale) {
  const uint index = get_global_id(0);
  if (index < count) reals[index] = ((is_signed ? (char)bytes[index] : bytes[index]) - zero_point) * scale;
}

// Adds the biases, and scales the sums. `filters` is their number and the distance between them. Unless
// `rounding.x` is 0, the result is a whole number of such steps, from `rounding.y` to `rounding.z`.
kernel void scale_sums(global float* sums, global const float2* biases_and_scales, const uint count,
                       const uint2 filters, const float4 rounding) {
  const uint index = get_global_id(0);
  if (index >= count) return;
  const float2 own = biases_and_scales[index / filters.y % filters.x];
  const float scaled = (sums[index] + own.x) * own.y;
  sums[index] = rounding.x > 0 ? clamp(rint(scaled), rounding.y, rounding.z) * rounding.x : scaled;
}

// Quantises without rounding. `output` is (1 / scale, zero point, least value, largest value).
kernel void to_steps(global float* reals, const uint count, const float4 output) {
  const uint index = get_global_id(0);
  if (index < count) reals[index] = clamp(reals[index] * output.x + output.y, output.z, output.w);
}

// Rounds those steps. As in ONNX, a tie goes to the even number before the zero point is added.
kernel void to_bytes(global const float* steps, global uchar* bytes, const uint count, const int zero_point) {
  const uint index = get_global_id(0);
  if (index < count) bytes[index] = (int)rint(steps[index] - zero_point) + zero_point;
}

kernel void copy_words(global const uint* from, global uint* to, const uint count) {
  if (get_global_id(0) < count) to[get_global_id(0)] = from[get_global_id(0)];
}
