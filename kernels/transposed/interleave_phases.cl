// Interleaves the phases of a transposed convolution into its output, and runs the epilogue. See
// problems/phases.py. Along each axis, the phases with the most taps are set 0, and any others are set 1.
//
//   sums_yx   the forward convolution's output for set y down and set x across, in the layer's layout. Its
//             channels are [groups][phases down][phases across][group filters].
//
// AXIS_Y, AXIS_X   the fields of an Axis
// STORE_WIDTH      adjacent outputs of a work-item: pixels in NCHW, and otherwise filters

#include "epilogue.h"

// The channels that lie side by side in each pixel.
#define CHANNEL_BLOCK(channels) (NHWC ? (channels) : NC4HW4 ? 4 : 1)

typedef struct {
  int stride, dilation, padding;
  int step, inverse;     // stride / gcd(stride, dilation), and the inverse of dilation / gcd modulo that
  int end_0, end_1;      // the phase after each set's last
  int start_0, start_1;  // the position m of each set's first result
  int extra_0, extra_1;  // its results, less the input's size
} Axis;

// Where one coordinate of the output lies among the results.
typedef struct {
  int set, phase, phases, position, positions;
  int valid;  // Otherwise no tap reaches it.
} Source;

INLINE Source source_of(const int coordinate, const int size, const Axis axis) {
  const uint uncropped = coordinate + axis.padding, divisor = axis.stride / axis.step;
  const int phase = uncropped / divisor % axis.step * axis.inverse % axis.step;
  const int set = axis.end_1 > axis.end_0 && phase >= axis.end_0;
  Source source;
  source.set = set;
  source.phase = set ? phase - axis.end_0 : phase;
  source.phases = set ? axis.end_1 - axis.end_0 : axis.end_0;
  source.position = (int)(uncropped / axis.stride) - (int)((uint)(phase * axis.dilation) / axis.stride) -
                    (set ? axis.start_1 : axis.start_0);
  source.positions = size + (set ? axis.extra_1 : axis.extra_0);
  source.valid = uncropped % divisor == 0 && phase < axis.end_1 && source.position >= 0;
  return source;
}

kernel void interleave_phases(global const element* sums_00, global const element* sums_01,
                              global const element* sums_10, global const element* sums_11, OUTPUT_PARAMETERS,
                              SLICES_PARAMETER const int4 sizes) {
  ENTER_OUTPUT;
  const Axis down = {AXIS_Y}, across = {AXIS_X};
  const int block = CHANNEL_BLOCK(FILTERS), loads = NHWC || NC4HW4 ? 1 : STORE_WIDTH;
  const uint first = get_global_id(0) * STORE_WIDTH;
  uint index = first;
  const int lane = peel(&index, block), left = peel(&index, OUT_WIDTH), top = peel(&index, OUT_HEIGHT);
  const int filter = peel(&index, CEIL_DIV(FILTERS, block)) * block + lane, n = index;
  if (index >= BATCH) return;

  float sums[4] = {0}, held[4];
  if (NC4HW4 && filter >= FILTERS) {  // Such padding is stored one element at a time.
    store_aligned(output + first, sums, 1);
    return;
  }
  const Source y = source_of(top, HEIGHT, down);
  const int group = (uint)filter / GROUP_FILTERS, in_group = (uint)filter % GROUP_FILTERS;
  EACH (i, loads) {
    const Source x = source_of(left + i, WIDTH, across);
    const uint channels = FILTERS * y.phases * x.phases, their_block = CHANNEL_BLOCK(channels);
    const uint channel = ((group * y.phases + y.phase) * x.phases + x.phase) * GROUP_FILTERS + in_group;
    const int plane = NHWC ? n : n * CEIL_DIV(channels, their_block) + channel / their_block;
    const int pixel = (plane * y.positions + y.position) * x.positions + x.position;
    const int place = pixel * their_block + (NHWC ? channel : channel % their_block);
    global const element* from = y.set ? (x.set ? sums_11 : sums_10) : (x.set ? sums_01 : sums_00);
    if (y.valid && x.valid) load_aligned(sums + i, from + place, STORE_WIDTH / loads);
  }
  EACH (i, STORE_WIDTH) sums[i] = EPILOGUE_WITH_BIAS(sums[i], bias, filter + (NHWC || NC4HW4 ? i : 0));
  const int in_tensor = CHANNEL_SLICES ? OUTPUT_INDEX(n, filter, top, left) : first;
  EACH_EPILOGUE_PASS (pass) epilogue_pass(pass, held, sums, in_tensor, STORE_WIDTH, OUTPUT_ARGUMENTS);
}
