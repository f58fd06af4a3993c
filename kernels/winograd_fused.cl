// Winograd in one kernel, with no workspace (after Yan et al., PPoPP 2020).
//
// A work-group owns TILE_FILTERS × TILE_PIXELS tiles at every position, with the tiles taken across the
// batch. Each team of it keeps the sums of WORK_POSITIONS positions. In each step, one work-item for each
// (phase, tile) transforms a patch into local memory, and then loads its next patch while all multiply.
//
//   U      [filter tiles][PADDED_DEPTH][positions][TILE_FILTERS]
//   local  [BUFFERS] { [UNROLL][positions][U_PITCH], [UNROLL][V_DEPTH: [positions][V_PITCH]] }
//
// BUFFERS   local buffers. With one, a step takes two barriers.
// See product.h for the rest.

#define REUSE 1

#include "product.h"
#include "winograd_patch.h"

#define TEAMS (POSITIONS / WORK_POSITIONS)
#define ITEMS (TEAMS * TEAM)
#define STEPS (PADDED_DEPTH / UNROLL)
#define PATCHES CEIL_DIV(UNROLL* TILE_PIXELS, ITEMS)
#define OUTPUT_TURNS CEIL_DIV(ROWS* TILE_PIXELS, ITEMS)
#define BLOCK_HEIGHT TILE_HEIGHT
#define BLOCK_WIDTH TILE_WIDTH

#include "block_writer.h"
#include "panel.h"

// Sixteen work-items read local memory together, and 32 write it. Where those reach into a second row,
// the row starts half-way round the 32 banks.
#define STAGGERED(floats, needed) ((floats) + ((needed) && (floats) % 32 == 0 ? 16 : 0))
#define U_PITCH STAGGERED(TILE_FILTERS, TEAM % 16)
#define V_PITCH STAGGERED(TILE_PIXELS, TEAM % 16)
#define V_DEPTH STAGGERED(POSITIONS* V_PITCH, TILE_PIXELS % 32)
#define M_PITCH STAGGERED(TILE_PIXELS, true)

#define STEP_WEIGHTS (UNROLL * POSITIONS * TILE_FILTERS)
#define U_FLOATS (UNROLL * POSITIONS * U_PITCH)
#define BUFFER_FLOATS (U_FLOATS + UNROLL * V_DEPTH)
#define LOCAL_FLOATS GREATER(BUFFERS* BUFFER_FLOATS, POSITIONS * ROWS * M_PITCH)

// Which of `count` jobs, laid out as [count / TILE_PIXELS][TILE_PIXELS], a work-item has in a turn.
#define JOB(turn) ((uint)get_local_id(0) + (turn) * ITEMS)
#define HAS_JOB(turn, count) (((turn) + 1) * ITEMS <= (count) || JOB(turn) < (count))
#define JOB_TILE(turn) (JOB(ITEMS % TILE_PIXELS ? (turn) : 0) % TILE_PIXELS)
#define JOB_ROW(turn) (JOB(turn) / TILE_PIXELS)

typedef struct {
  float4 weights[SHARE(STEP_WEIGHTS)];
  Patch patches[PATCHES];
} Fetched;

INLINE void fetch(Fetched* fetched, INPUT_PARAMETER, global const float* u, const Strip* tiles,
                  const int step, const int4 sizes) {
  FETCH(fetched->weights, u + step * STEP_WEIGHTS, STEP_WEIGHTS)
  EACH (turn, PATCHES) {
    if (HAS_JOB(turn, UNROLL * TILE_PIXELS)) {
      load_patch(&fetched->patches[turn], input, tiles[turn], step * UNROLL + JOB_ROW(turn), sizes);
    }
  }
}

INLINE void stash(local float* buffer, Fetched* fetched) {
  STASH(buffer, fetched->weights, STEP_WEIGHTS, TILE_FILTERS, U_PITCH - TILE_FILTERS)
  EACH (turn, PATCHES) {
    if (!HAS_JOB(turn, UNROLL * TILE_PIXELS)) continue;
    local float* v = buffer + U_FLOATS + JOB_ROW(turn) * V_DEPTH + JOB_TILE(turn);
    transform_columns(&fetched->patches[turn]);
    EACH (y, POINTS_Y) {
      float positions[POINTS_X];
      transform_row(positions, &fetched->patches[turn], y);
      EACH (x, POINTS_X) v[(y * POINTS_X + x) * V_PITCH] = positions[x];
    }
  }
}

kernel VECTORISED __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void winograd_fused(
    INPUT_PARAMETER, global const float* restrict u, OUTPUT_PARAMETERS, const int4 sizes) {
  local float memory[LOCAL_FLOATS] __attribute__((aligned(64)));

  uint block = get_group_id(0);
  const int first_filter = peel(&block, CEIL_DIV(FILTERS, TILE_FILTERS)) * TILE_FILTERS;
  const int first_tile = block * TILE_PIXELS;
  const int team = (uint)get_local_id(0) / TEAM;
  const Seat seat = seat_of((uint)get_local_id(0) % TEAM);
  u += first_filter * PADDED_DEPTH * POSITIONS;

  Strip tiles[PATCHES];
  EACH (turn, PATCHES) tiles[turn] = strip_at(first_tile + JOB_TILE(turn), sizes);
  Sums sums[WORK_POSITIONS];
  EACH (p, WORK_POSITIONS) clear(&sums[p]);

  // Each fetch comes last in its turn of the loop, where no compiler can delay it towards its use.
  Fetched fetched;
  fetch(&fetched, input, u, tiles, 0, sizes);
  stash(memory, &fetched);
  if (STEPS > 1) fetch(&fetched, input, u, tiles, 1, sizes);
  barrier(CLK_LOCAL_MEM_FENCE);

  ROLLED for (int step = 0; step < STEPS; ++step) {
    local const float* full = memory + (step & (BUFFERS - 1)) * BUFFER_FLOATS;
    EACH (p, WORK_POSITIONS) {
      const int position = p * TEAMS + team;
      multiply(&sums[p], seat, full + position * U_PITCH, POSITIONS * U_PITCH,
               full + U_FLOATS + position * V_PITCH, V_DEPTH);
    }
    if (BUFFERS == 1) barrier(CLK_LOCAL_MEM_FENCE);
    if (step + 1 < STEPS) stash(memory + (~step & (BUFFERS - 1)) * BUFFER_FLOATS, &fetched);
    if (step + 2 < STEPS) fetch(&fetched, input, u, tiles, step + 2, sizes);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  float shifts[WORK_FILTERS][OUTPUT_TURNS];
  EACH (i, WORK_FILTERS)
    EACH (turn, OUTPUT_TURNS) {
      const Seat owner = {JOB_ROW(turn), 0};
      shifts[i][turn] = READ(bias, min(first_filter + filter_of(owner, i), FILTERS - 1));
    }

  // A tile's positions lie with different teams. They meet in local memory as [positions][ROWS][M_PITCH],
  // one filter of each work-item at a time.
  EACH (i, WORK_FILTERS) {
    if (i > 0) barrier(CLK_LOCAL_MEM_FENCE);
    EACH (p, WORK_POSITIONS)
      EACH (v, WORK_VECTORS) {
        const int row = (p * TEAMS + team) * ROWS + seat.row;
        *(local floatv*)(memory + row * M_PITCH + pixel_of(seat, v * VECTOR)) = sums[p].at[i][v];
      }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH (turn, OUTPUT_TURNS) {
      const Seat owner = {JOB_ROW(turn), 0};
      const int filter = first_filter + filter_of(owner, i);
      const Strip tile = strip_at(first_tile + JOB_TILE(turn), sizes);
      if (!HAS_JOB(turn, ROWS * TILE_PIXELS) || filter >= FILTERS || tile.n >= BATCH) continue;
      float products[POSITIONS], outputs[TILE_HEIGHT * TILE_WIDTH];
      EACH (position, POSITIONS)
        products[position] = memory[(position * ROWS + owner.row) * M_PITCH + JOB_TILE(turn)];
      transform_output(outputs, products);
      write_block(outputs, shifts[i][turn], tile.n, filter, tile.top, tile.left, output, range, sizes);
    }
  }
}
