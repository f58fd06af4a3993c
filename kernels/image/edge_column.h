// The part of filter2d.cl for a column of single values at the left or right edge of an image. There are few
// of them, so it is written for short latency, and not for few instructions.

INLINE void add_product(float* sum, const float value, const float weight) {
  if (!IS_SKIPPED(weight)) *sum = fma(value, weight, *sum);
}

INLINE void add_column_row(float* sums, const float* values, global const float* weights) {
  float across = 0;
  EACH_TAP (s, KERNEL_WIDTH) {
    if (SEPARABLE) add_product(&across, values[s], weights[KERNEL_HEIGHT + s]);
    EACH_TAP (i, SEPARABLE ? 0 : KERNEL_HEIGHT)
      add_product(sums + i, values[s], weights[(KERNEL_HEIGHT - 1 - i) * KERNEL_WIDTH + s]);
  }
  EACH_TAP (i, SEPARABLE ? KERNEL_HEIGHT : 0) add_product(sums + i, across, weights[KERNEL_HEIGHT - 1 - i]);
}

// The rows whose loads a column has in flight at once. Skipping zero taps takes some of their registers.
#define COLUMN_ROWS (UNROLL ? GREATER(LESSER((FLOAT_INPUT ? 14 : 36) / KERNEL_WIDTH, 8), 1) : 1)

// filter_strip for a strip that is one value wide, and may lie anywhere.
INLINE void filter_column(global const INPUT_TYPE* input, global const float* weights, const float bias,
                          global OUTPUT_TYPE* output, const float2 bounds, const Strip strip,
                          const int4 sizes) {
  int columns[KERNEL_WIDTH];
  EACH_TAP (s, KERNEL_WIDTH) {
    const int x = source_coordinate(strip.left / CHANNELS + s - PAD_LEFT, WIDTH);
    columns[s] = x * CHANNELS + strip.left % CHANNELS;
  }
  float sums[KERNEL_HEIGHT];
  EACH_TAP (i, KERNEL_HEIGHT) sums[i] = bias;
  ROLLED for (int y = strip.top - (KERNEL_HEIGHT - 1); y < strip.bottom;) {
    int rows[COLUMN_ROWS];
    float values[COLUMN_ROWS][KERNEL_WIDTH];
    EACH (r, COLUMN_ROWS) rows[r] = source_coordinate(min(y + r, strip.bottom - 1) + PAD_BOTTOM, HEIGHT);
    EACH (r, COLUMN_ROWS)
      EACH_TAP (s, KERNEL_WIDTH) {
        const float stored = READ_AS(INPUT_TYPE, input, max(rows[r], 0) * ROW_LENGTH + max(columns[s], 0));
        values[r][s] = (rows[r] | columns[s]) < 0 ? 0 : stored;
      }
    EACH (r, COLUMN_ROWS) {
      add_column_row(sums, values[r], weights);
      const floatv clamped = epilogue_clamp((floatv)sums[0], bounds);
      if (strip.top <= y && y < strip.bottom)
        WRITE_AS(OUTPUT_TYPE, output, y * ROW_LENGTH + strip.left, LANE(clamped, 0));
      EACH_TAP (i, KERNEL_HEIGHT) sums[i] = i + 1 < KERNEL_HEIGHT ? sums[i + 1] : bias;
      ++y;
    }
  }
}
