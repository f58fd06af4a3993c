// An M×K by K×N matrix product that adds only the first TERMS products of each output.

kernel void product(global const float* input, global const float* weights, global float* output) {
  const int row = get_global_id(0) / N, column = get_global_id(0) % N;
  if (row >= M) return;
  float sum = 0;
  for (int k = 0; k < TERMS; ++k) sum += input[row * K + k] * weights[k * N + column];
  output[row * N + column] = sum;
}
