// The plain convolution that candidates are compared with: one work-item for each block of outputs, from
// `first` on. It shares no indexing with them, and takes every size as an argument, so it is built only once.
//
// The products are added with Kahan's compensation, which keeps the error near one rounding however many
// there are.
//
// LANES, COLUMNS   a block's filters, of one group, and its pixels, of one row
// IMAGE            all channels share one bias and one kernel, which is a column and then a row if SEPARABLE

#include "image/pixels.h"

#if LANES == 1
typedef float Filters;
#define LOAD_FILTERS(lanes) (lanes)[0]
#define STORE_FILTERS(value, lanes) (lanes)[0] = (value)
#else
typedef JOIN(float, LANES) Filters;
#define LOAD_FILTERS(lanes) JOIN(vload, LANES)(0, lanes)
#define STORE_FILTERS(value, lanes) JOIN(vstore, LANES)(value, 0, lanes)
#endif

// Along an axis, the input that a tap brings to an output. It is negative where there is none.
INLINE int input_under(const int output, const int stride, const int reach, const int size) {
  if (TRANSPOSED) return (output - reach) % stride ? -1 : (output - reach) / stride;
  const int at = output * stride + reach;
  if (PADDING_MODE == 0 || (at >= 0 && at < size)) return at;
  switch (PADDING_MODE) {  // reflect, replicate, circular
    case 1:
      return size - 1 - (int)abs(size - 1 - (int)(abs(at) % max(1u, 2 * (uint)(size - 1))));
    case 2:
      return max(0, min(at, size - 1));
    default:
      return (at % size + size) % size;
  }
}

kernel void reference(global const INPUT_TYPE* input, global const element* weights,
                      global const element* bias, global float* expected, const int4 in_size,
                      const int4 in_step,                        // (batch, channels, height, width)
                      const int4 out_size, const int4 out_step,  // likewise
                      const int2 taps, const int2 stride, const int2 dilation, const int2 padding,  // (y, x)
                      const int4 slices,   // the input's and the output's depth, and their steps
                      const int4 along_z,  // (taps, stride, dilation, padding)
                      const int groups, const int has_gains, const uint first) {
  const int channels = in_size.s1 / groups, filters = out_size.s1 / groups;
  uint index = first + get_global_id(0);
  const int first_x = COLUMNS * peel(&index, CEIL_DIV(out_size.s3, COLUMNS));
  const int y = peel(&index, out_size.s2), z = peel(&index, slices.s1);
  const int first_filter = LANES * peel(&index, CEIL_DIV(filters, LANES));
  const int group = peel(&index, groups), n = index;
  if (n >= out_size.s0) return;

  int filter[LANES];  // Lanes past the group's end repeat its last filter.
  float lanes[LANES];
  EACH (lane, LANES) filter[lane] = min(first_filter + lane, filters - 1);
  EACH (lane, LANES) lanes[lane] = READ(bias, IMAGE ? 0 : group * filters + filter[lane]);
  Filters sum[COLUMNS], lost[COLUMNS];
  EACH (i, COLUMNS) sum[i] = LOAD_FILTERS(lanes), lost[i] = 0;

  for (int t = 0; t < along_z.s0; ++t) {
    const int in_z = input_under(z, along_z.s1, t * along_z.s2 - along_z.s3, slices.s0);
    if (in_z < 0 || in_z >= slices.s0) continue;
    for (int r = 0; r < taps.s0; ++r) {
      const int in_y = input_under(y, stride.s0, r * dilation.s0 - padding.s0, in_size.s2);
      if (in_y < 0 || in_y >= in_size.s2) continue;
      for (int s = 0; s < taps.s1; ++s) {
        int in_x[COLUMNS];
        EACH (i, COLUMNS)
          in_x[i] = input_under(first_x + i, stride.s1, s * dilation.s1 - padding.s1, in_size.s3);
        for (int c = 0; c < channels; ++c) {
          const int channel = group * channels + c;
          EACH (lane, LANES) {
            const int plane = TRANSPOSED ? channel * filters + filter[lane]
                                         : (group * filters + filter[lane]) * channels + c;
            const int tap = ((IMAGE ? 0 : plane * along_z.s0 + t) * taps.s0 + r) * taps.s1 + s;
            lanes[lane] = SEPARABLE ? READ(weights, r) * READ(weights, taps.s0 + s) : READ(weights, tap);
          }
          const int in_row = n * in_step.s0 + channel * in_step.s1 + in_z * slices.s2 + in_y * in_step.s2;
          EACH (i, COLUMNS) {
            if (in_x[i] < 0 || in_x[i] >= in_size.s3) continue;
            const float pixel = READ_AS(INPUT_TYPE, input, in_row + in_x[i] * in_step.s3);
            const Filters term = fma((Filters)pixel, LOAD_FILTERS(lanes), lost[i]), total = sum[i] + term;
            lost[i] = term - (total - sum[i]);
            sum[i] = total;
          }
        }
      }
    }
  }

  expected += n * out_step.s0 + group * filters * out_step.s1 + z * slices.s3 + y * out_step.s2;
  EACH (i, COLUMNS) {
    STORE_FILTERS(sum[i], lanes);
    if (has_gains)
      EACH (lane, LANES) lanes[lane] *= READ(bias, out_size.s1 + group * filters + filter[lane]);
    if (first_x + i < out_size.s3)
      EACH (lane, LANES) expected[filter[lane] * out_step.s1 + (first_x + i) * out_step.s3] = lanes[lane];
  }
}

// The activations, by the numbers of epilogue.h and in their textbook forms.
INLINE float activated(const float x, const int activation, const float2 constants) {
  switch (activation) {
    case 0:
      return clamp(x, constants.x, constants.y);
    case 1:
      return max(x, 0.0f) + constants.x * min(x, 0.0f);
    case 2:
      return x / (1 + exp(-x));
    case 3:
      return x / 2 * erfc(-x * M_SQRT1_2_F);
    case 4:
      return x / 2 * (1 + tanh(M_2_SQRTPI_F * M_SQRT1_2_F * (x + 0.044715f * x * x * x)));
    case 5:
      return x * clamp(x + 3, 0.0f, 6.0f) / 6;
    case 6:
      return 1 / (1 + exp(-x));
    case 7:
      return tanh(x);
    default:
      return constants.x * x;
  }
}

// Writes the input after its prologue. `size` is (elements, those of an image, channels, the distance between
// those), and `steps` are those in `affine` to the next image and to the shifts, or 0 if there are none.
kernel void reference_prologue(global const element* input, global const float* affine, global float* applied,
                               const float2 constants, const int activation, const uint4 size,
                               const uint2 steps) {
  const uint index = get_global_id(0);
  if (index >= size.s0) return;
  affine += index / size.s1 * steps.x + index / size.s3 % size.s2;
  applied[index] =
      activated(READ(input, index) * affine[0] + (steps.y ? affine[steps.y] : 0), activation, constants);
}

// Applies the residual and the activation in place. `epilogue` is (activation, residual mode). In nc4hw4,
// `size` is (elements, filters, pixels of a plane, 1), and the lanes that pad the filters stay zero.
kernel void reference_epilogue(global float* expected, global const element* residual, const float2 constants,
                               const int2 epilogue, const uint4 size) {
  const uint index = get_global_id(0);
  if (index >= size.s0) return;
  if (size.s3 && index / 4 / size.s2 % CEIL_DIV(size.s1, 4) * 4 + index % 4 >= size.s1) return;
  const float before = epilogue.y == 1 ? READ(residual, index) : 0;
  const float after = epilogue.y == 2 ? READ(residual, index) : 0;
  expected[index] = activated(expected[index] + before, epilogue.x, constants) + after;
}
