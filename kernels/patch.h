// Loads a row of a patch of input into registers, with zeros for the padding.
//
//     x - LEAD            x - PAD_LEFT                          x is a multiple of LOAD_RUN, and so is WIDTH.
//     |    run    |    run |   |    run    |    run    |        So a run lies wholly inside or wholly
//     outside.
//                          |<------ PATCH_WIDTH ---->|
//
// LOAD_RUN      pixels in one load; 1 in NHWC, or where PATCH_STEP is above 1
// IMAGE_LOADS   read through an image laid over the input, with a run in each texel
// PATCH_WIDTH, PATCH_STEP   a row's length, and the distance of its pixels, defined by the including kernel

#include "tensor.h"

#define LEAD (CEIL_DIV(PAD_LEFT, LOAD_RUN) * LOAD_RUN)
#define ROW_RUNS CEIL_DIV(LEAD - PAD_LEFT + PATCH_WIDTH, LOAD_RUN)

#if IMAGE_LOADS
#define INPUT_PARAMETER read_only image1d_buffer_t input
#else
#define INPUT_PARAMETER global const element* restrict input
#endif

// Reads nothing, and gives zeros, unless `wanted`. An `inner` row is known to stay clear of the padding.
INLINE void load_row(float* row, INPUT_PARAMETER, const bool wanted, const bool inner, const int n,
                     const int channel, const int y, const int x, const int4 sizes) {
  float runs[ROW_RUNS * LOAD_RUN];
  EACH (run, ROW_RUNS) {
    float* to = runs + run * LOAD_RUN;
    const int column = x - LEAD + run * LOAD_RUN * PATCH_STEP;
    const int index = INPUT_INDEX(n, channel, y, column);
    EACH (i, LOAD_RUN) to[i] = 0;
    if (wanted & (inner || INSIDE(y, column))) {
#if IMAGE_LOADS
      const float4 texel = read_imagef(input, (int)((uint)index / LOAD_RUN));
      const float lanes[4] = {texel.x, texel.y, texel.z, texel.w};
      EACH (i, LOAD_RUN) to[i] = lanes[i];
#else
      load_run(to, input + index, LOAD_RUN);
#endif
    }
  }
  EACH (i, PATCH_WIDTH) row[i] = runs[LEAD - PAD_LEFT + i];
}
