// Direct convolution that skips zero weights. A work-group stages UNROLL channels of a patch in local memory,
// and each subgroup multiplies it by the weights of its filters: see csr_iterator.h.
//
// A band is WORK_HEIGHT rows of one image's outputs. All bands are laid end to end in one strip, with shared
// zeros between them. A subgroup's work-items take consecutive columns of the strip, so they read
// consecutive addresses whatever the image's width:
//
//     | 0 band 0 | 0 band 1 | 0 band 2 | ...
//     |<- subgroup, vector lane 0 ->|<- subgroup, vector lane 1 ->| ...
//
//   patch  [UNROLL][PATCH_HEIGHT][PHASES][ROW_PITCH / PHASES]     column x is in phase x % PHASES
//
// WORK_HEIGHT, WORK_WIDTH   outputs that a work-item keeps in registers, for each of WORK_FILTERS and VECTOR
// VECTOR                    sections of the strip that are interleaved, so that any tap is one aligned load
// PHASES                    input columns from one work-item to the next

#include "csr_iterator.h"
#include "epilogue.h"
#include "vector.h"

#define PATCH_HEIGHT (CHANNEL_PITCH / ROW_PITCH)
#define COLUMN_OFFSET(x) ((x) % PHASES * (ROW_PITCH / PHASES) + (x) / PHASES)
#ifdef INPUT_PADDING_MODE
#define BAND_ITEMS GREATER(CEIL_DIV(WIDTH + PAD_LEFT + PAD_RIGHT, PHASES), CEIL_DIV(OUT_WIDTH, WORK_WIDTH))
#else
#define BAND_ITEMS \
  GREATER(CEIL_DIV(WIDTH + GREATER(PAD_LEFT, PAD_RIGHT), PHASES), CEIL_DIV(OUT_WIDTH, WORK_WIDTH))
#endif

typedef struct {
  int item, top, n;
} StripPosition;

INLINE StripPosition position_at(uint index, const int4 sizes) {
  StripPosition position;
  position.item = peel(&index, BAND_ITEMS);
  position.top = peel(&index, CEIL_DIV(OUT_HEIGHT, WORK_HEIGHT)) * WORK_HEIGHT;
  position.n = index;
  return position;
}

// Stages one column of one channel, for the section of the strip that starts at `first`.
INLINE void stage(local floatv* to, global const element* input, const uint first, const int channel,
                  const uint column, const int4 sizes) {
  floatv pixels[PATCH_HEIGHT];
  EACH (v, VECTOR) {
    const StripPosition position = position_at(first + v * SUBGROUP_ITEMS + column / PHASES, sizes);
    const int x = position.item * PHASES + column % PHASES - PAD_LEFT;
    EACH (row, PATCH_HEIGHT) {
      const int y = position.top * STRIDE_Y - PAD_TOP + row;
      ((float*)(pixels + row))[v] =
          INSIDE(y, x) & (position.n < BATCH) ? READ(input, INPUT_INDEX(position.n, channel, y, x)) : 0;
    }
  }
  EACH (row, PATCH_HEIGHT) to[row * ROW_PITCH + COLUMN_OFFSET(column)] = pixels[row];
}

INLINE void multiply(floatv* accumulators, const Entry entry, local const floatv* patch) {
#if WHOLE_KERNELS
  patch += entry.offset[0];
  EACH (y, WORK_HEIGHT)
    EACH (tap, TAPS)
      EACH (x, WORK_WIDTH) {
        const int row = y * STRIDE_Y + tap / KERNEL_WIDTH * DILATION_Y;
        const floatv pixel =
            patch[row * ROW_PITCH + COLUMN_OFFSET(x * STRIDE_X + tap % KERNEL_WIDTH * DILATION_X)];
        accumulators[y * WORK_WIDTH + x] =
            fma((floatv)entry.weight[tap], pixel, accumulators[y * WORK_WIDTH + x]);
      }
#else
  EACH (i, WEIGHTS_PER_ENTRY)
    EACH (y, WORK_HEIGHT)
      accumulators[y] =
          fma((floatv)entry.weight[i], patch[entry.offset[i] + y * STRIDE_Y * ROW_PITCH], accumulators[y]);
#endif
}

kernel VECTORISED __attribute__((reqd_work_group_size(SUBGROUP_ITEMS, SUBGROUPS, 1))) void sparse_direct(
    global const element* restrict input, CSR_PARAMETERS, OUTPUT_PARAMETERS,
    SLICES_PARAMETER const int4 sizes) {
  ENTER_SLICES;
  local floatv patch[UNROLL * CHANNEL_PITCH];
  const int item = get_local_id(0);
  uint block = get_group_id(0);
  const int subgroup = peel(&block, GROUP_SUBGROUPS / SUBGROUPS) * SUBGROUPS + get_local_id(1),
            group = peel(&block, GROUPS);
  const uint first = block * SUBGROUP_ITEMS * VECTOR;

  floatv accumulators[WORK_FILTERS][WORK_HEIGHT * WORK_WIDTH];
  EACH (f, WORK_FILTERS)
    EACH (p, WORK_HEIGHT * WORK_WIDTH) accumulators[f][p] = 0;
  DECLARE_CSR_ITERATOR(csr);
  begin_csr(&csr, entries, row_ends, group * GROUP_SUBGROUPS + subgroup);

  ROLLED for (int step = 0; step < STEPS; ++step) {
    begin_step(&csr, step);
    if (step > 0) barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (uint i = get_local_id(1) * SUBGROUP_ITEMS + item; i < UNROLL * ROW_PITCH;
                i += SUBGROUP_ITEMS * SUBGROUPS) {
      const int c = NHWC ? i % UNROLL : i / ROW_PITCH, channel = step * UNROLL + c;
      const int column = NHWC ? i / UNROLL : i % ROW_PITCH;
      if (channel < GROUP_CHANNELS)
        stage(patch + c * CHANNEL_PITCH, input, first, group * GROUP_CHANNELS + channel, column, sizes);
    }
    store_window(&csr);
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH (f, WORK_FILTERS) {
      ROLLED while (ENTRIES_LEFT(csr, f)) multiply(accumulators[f], next_entry(&csr), patch + item);
    }
  }

  EACH (v, VECTOR) {
    const StripPosition position = position_at(first + v * SUBGROUP_ITEMS + item, sizes);
    EACH (f, WORK_FILTERS) {
      const int filter = subgroup * WORK_FILTERS + f, k = group * GROUP_FILTERS + filter;
      if (position.n >= BATCH || filter >= GROUP_FILTERS) continue;
      float held[WORK_HEIGHT * WORK_WIDTH];
      EACH_EPILOGUE_PASS (pass)
        EACH (p, WORK_HEIGHT * WORK_WIDTH) {
          const int y = position.top + p / WORK_WIDTH, x = position.item * WORK_WIDTH + p % WORK_WIDTH;
          const floatv vector = accumulators[f][p];
          const float sum = LANE(vector, v);
          if (y < OUT_HEIGHT && x < OUT_WIDTH)
            epilogue_pass_with_bias(pass, held + p, &sum, k, OUTPUT_INDEX(position.n, k, y, x), 1,
                                    OUTPUT_ARGUMENTS);
        }
    }
  }
}
