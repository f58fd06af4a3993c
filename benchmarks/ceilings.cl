// The two things that bound a convolution: arithmetic alone, and memory traffic alone.

// 2 × CHAINS × TURNS operations for each work-item.
kernel void arithmetic(global float* result, const float factor) {
  float chains[CHAINS];
#pragma unroll
  for (int i = 0; i < CHAINS; ++i) chains[i] = get_global_id(0) + i;
#pragma unroll 16
  for (int turn = 0; turn < TURNS; ++turn) {
#pragma unroll
    for (int i = 0; i < CHAINS; ++i) chains[i] = fma(chains[i], factor, 0.3f);
  }
  float total = 0;
#pragma unroll
  for (int i = 0; i < CHAINS; ++i) total += chains[i];
  result[get_global_id(0)] = total;
}

kernel void copy(global const float4* source, global float4* target) {
  target[get_global_id(0)] = source[get_global_id(0)];
}
