// Attention on tensor cores, for 16-bit tensors. A work-group takes some of a head's queries, and passes all
// of its keys and values through local memory, a tile at a time. Each warp keeps 16 queries, their scores and
// their sums in registers. The softmax is online: when a query's largest score grows, its sums are scaled
// down.
//
//   work-groups   [HEADS][tiles of 16 queries for each warp]
//
// TILE_KEYS     keys in a tile, a multiple of 16
// LOAD_WIDTH    adjacent channels in one load: 1, 2, 4 or 8
// STORE_PAIRS   two adjacent channels leave in one store

#include "matrix/mma_sync.h"

#include "attention.h"

#define TILE_QUERIES (ITEMS / SUBGROUP * 16)
// An instruction takes 16 channels of the keys, and gives 8 of the values.
#define STEPS CEIL_DIV(CHANNELS, 16)
#define BLOCKS CEIL_DIV(VALUE_CHANNELS, 8)
// With an odd number of vectors in a row, any eight rows lie in different banks.
#define KEY_PITCH (2 * STEPS | 1)
#define VALUE_PITCH (BLOCKS | 1)

#if LOAD_WIDTH == 1
typedef ushort Chunk;
#elif LOAD_WIDTH == 2
typedef uint Chunk;
#elif LOAD_WIDTH == 4
typedef uint2 Chunk;
#else
typedef uint4 Chunk;
#endif

// A tile's rows are queries or keys, which zeros pad to whole vectors.
typedef struct {
  int view, axis, rows, all_rows, channels, vectors, pitch;
} Tile;

#define QUERY_TILE ((Tile){1, QUERY_AXIS, TILE_QUERIES, QUERIES, CHANNELS, 2 * STEPS, KEY_PITCH})
#define KEY_TILE ((Tile){2, KEY_AXIS, TILE_KEYS, KEYS, CHANNELS, 2 * STEPS, KEY_PITCH})
#define VALUE_TILE ((Tile){3, KEY_AXIS, TILE_KEYS, KEYS, VALUE_CHANNELS, BLOCKS, VALUE_PITCH})

// Four work-items share a row, and take turns at its chunks. So all of a work-item's addresses differ by
// constants, and need no registers.
#define PASS_ROWS (ITEMS / 4)
#define OWN_ROW ((int)((uint)get_local_id(0) / 4))
#define OWN_CHUNK ((int)((uint)get_local_id(0) % 4))
#define TURNS(vectors) CEIL_DIV((vectors) * 8 / LOAD_WIDTH, 4)
#define OWN_CHUNKS(rows, vectors) (CEIL_DIV(rows, PASS_ROWS) * TURNS(vectors))

// Loads a work-item's share of the tile that begins at row `first`.
INLINE void load_tile(Chunk* chunks, global const void* tensor, const Tile tile, const Place* head,
                      const int first) {
  Place own = place_in(head, 0, 0, OWN_CHUNK * LOAD_WIDTH);
  own.along[tile.axis] = min(first + OWN_ROW, tile.all_rows - 1);
  const Place* place = &own;
  global const ushort* from = (global const ushort*)tensor + index_of(tile.view, place);
  EACH (i, OWN_CHUNKS(tile.rows, tile.vectors)) {
    const int row = i / TURNS(tile.vectors) * PASS_ROWS, channel = i % TURNS(tile.vectors) * 4 * LOAD_WIDTH;
    const bool has_row = OWN_ROW + row < min(tile.rows, tile.all_rows - first);
    chunks[i] = 0;
    if (has_row && channel + OWN_CHUNK * LOAD_WIDTH < tile.channels)
      chunks[i] = *(global const Chunk*)(from + row * STRIDE(tile.view, tile.axis) +
                                         channel * STRIDE(tile.view, CHANNEL_AXIS));
  }
}

INLINE void stage_tile(local Vector* to, const Chunk* chunks, const Tile tile) {
  EACH (i, OWN_CHUNKS(tile.rows, tile.vectors)) {
    const int row = OWN_ROW + i / TURNS(tile.vectors) * PASS_ROWS,
              chunk = OWN_CHUNK + i % TURNS(tile.vectors) * 4;
    if (row < tile.rows && chunk * LOAD_WIDTH < 8 * tile.vectors)
      ((local Chunk*)(to + row * tile.pitch))[chunk] = chunks[i];
  }
}

// What the lanes of a warp pass to each other. In the emulation it goes through `exchange`, and the whole
// work-group must take part.
//
//   from_lane          the value of the lane whose number differs in the given bits
//   fragment_of        operand A, of which this lane has `words`
//   load_transposed    operand B, for 16 rows of a tile and the 8 channels of one vector
#if PTX
INLINE float from_lane(const float value, const int bits, local uint4* exchange) {
  float other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(value), "r"(bits));
  return other;
}

INLINE FragmentA fragment_of(const uint4 words, local uint4* exchange) { return words; }

INLINE FragmentB load_transposed(local const Vector* first, const int pitch) {
  uint x, y;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(x), "=r"(y)
               : "r"((uint)(size_t)first + LANE % 16 * pitch * 16));
  return (FragmentB)(x, y);
}

INLINE float power_of_two(const float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}
#else
INLINE void publish(const uint4 words, local uint4* exchange) {
  barrier(CLK_LOCAL_MEM_FENCE);
  exchange[LANE] = words;
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE float from_lane(const float value, const int bits, local uint4* exchange) {
  publish(as_uint(value), exchange);
  return as_float(exchange[LANE ^ bits].x);
}

INLINE FragmentA fragment_of(const uint4 words, local uint4* exchange) {
  publish(words, exchange);
  FragmentA a;
  EACH (i, A_LANES) set_lane_a(&a, i, exchange[A_LANE(i)]);
  return a;
}

INLINE FragmentB load_transposed(local const Vector* first, const int pitch) {
  FragmentB b;
  EACH_B_LANE (i) {
    local const ushort* at = (local const ushort*)(first + B_LANE(i) % 4 * 2 * pitch) + B_LANE(i) / 4;
    const int row = 8 * pitch;
    set_lane_b(&b, i, as_uint2((ushort4)(at[0], at[row], at[8 * row], at[9 * row])));
  }
  return b;
}

#define power_of_two exp2
#endif

INLINE FragmentA load_queries(local const Vector* first) {
  int offsets[ROW_LANES];
  EACH (i, ROW_LANES) offsets[i] = A_ROW_LANE(i) % 16 * KEY_PITCH + A_ROW_LANE(i) / 16;
  return load_matrices_a(first, offsets, 2);
}

INLINE FragmentB load_keys(local const Vector* first) {
  int offsets[ROW_LANES];
  EACH (i, ROW_LANES) offsets[i] = B_ROW_LANE(i) % 8 * KEY_PITCH + B_ROW_LANE(i) / 8 % 2;
  return load_matrices_b(first, offsets);
}

// What a lane has of its two queries. Four lanes share each, and agree only on its largest score.
typedef struct {
  float largest[2], totals[2], sums[BLOCKS][4];
} Rows;

INLINE float exponential(const float x) { return power_of_two(x * (GAIN * M_LOG2E_F)); }

// Turns a tile's scores into their exponentials.
INLINE void update_softmax(Rows* rows, float* scores, local uint4* exchange) {
  EACH (row, 2) {
    float largest = rows->largest[row], total = 0;
    EACH (i, TILE_KEYS / 4) largest = fmax(largest, scores[i / 2 * 4 + 2 * row + i % 2]);
    EACH (i, 2) largest = fmax(largest, from_lane(largest, 1 + i, exchange));
    EACH (i, TILE_KEYS / 4) {
      float* own = scores + i / 2 * 4 + 2 * row + i % 2;
      total += * own = exponential(*own - largest);
    }
    const float factor = exponential(rows->largest[row] - largest);
    EACH (i, 2 * BLOCKS) rows->sums[i / 2][2 * row + i % 2] *= factor;
    rows->totals[row] = rows->totals[row] * factor + total;
    rows->largest[row] = largest;
  }
}

INLINE void store_rows(global ushort* output, const Rows* rows, const Place* head, const int first_query,
                       local uint4* exchange) {
  global const int* table = head->table;
  EACH (row, 2) {
    float total = rows->totals[row];
    EACH (i, 2) total += from_lane(total, 1 + i, exchange);
    EACH (block, BLOCKS) {
      const float* sums = rows->sums[block] + 2 * row;
      const uint pair = pack_pair((float2)(normalised(sums[0], total), normalised(sums[1], total)));
      EACH (i, STORE_PAIRS ? 1 : 2) {
        const int query = first_query + fragment_row(LANE, 2 * row),
                  channel = 8 * block + fragment_column(LANE, i);
        const Place place = place_in(head, query, 0, channel);
        if (query >= QUERIES || channel >= VALUE_CHANNELS) continue;
        if (STORE_PAIRS) *(global uint*)(output + index_of(0, &place)) = pair;
        if (!STORE_PAIRS) output[index_of(0, &place)] = pair >> 16 * i;
      }
    }
  }
}

#define OPERAND(number, type) global const type* restrict operand##number,
kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void attention_mma(
    OPERAND_TYPES TABLE_PARAMETER global ushort* restrict output) {
#undef OPERAND
#define OPERAND(number, type) operand##number,
  // The queries pass through it first.
  local Vector tiles[GREATER(TILE_QUERIES * KEY_PITCH, TILE_KEYS * (KEY_PITCH + VALUE_PITCH))];
  local uint4 exchanges[PTX ? 1 : ITEMS];
  const int warp = (uint)get_local_id(0) / SUBGROUP;
  local Vector *keys = tiles, *values = tiles + TILE_KEYS * KEY_PITCH;
  local uint4* exchange = exchanges + (PTX ? 0 : warp * SUBGROUP);

  uint group = get_group_id(0);
  const int tile_query = peel(&group, CEIL_DIV(QUERIES, TILE_QUERIES)) * TILE_QUERIES;
  const int first_query = tile_query + 16 * warp;
  Place head = {.table = TABLE};
  locate(&head, group, 0, QUERY_AXIS);

  Chunk own_queries[OWN_CHUNKS(TILE_QUERIES, 2 * STEPS)];
  Chunk next_keys[OWN_CHUNKS(TILE_KEYS, 2 * STEPS)], next_values[OWN_CHUNKS(TILE_KEYS, BLOCKS)];
  load_tile(own_queries, operand0, QUERY_TILE, &head, tile_query);
  load_tile(next_keys, operand1, KEY_TILE, &head, 0);
  load_tile(next_values, operand2, VALUE_TILE, &head, 0);
  stage_tile(tiles, own_queries, QUERY_TILE);
  barrier(CLK_LOCAL_MEM_FENCE);
  FragmentA queries[STEPS];
  EACH (step, STEPS) queries[step] = load_queries(tiles + 16 * warp * KEY_PITCH + 2 * step);

  Rows rows = {{LEAST_SCORE, LEAST_SCORE}};
  ROLLED for (int first_key = 0; first_key < KEYS; first_key += TILE_KEYS) {
    barrier(CLK_LOCAL_MEM_FENCE);
    stage_tile(keys, next_keys, KEY_TILE);
    stage_tile(values, next_values, VALUE_TILE);
    barrier(CLK_LOCAL_MEM_FENCE);
    load_tile(next_keys, operand1, KEY_TILE, &head, first_key + TILE_KEYS);
    load_tile(next_values, operand2, VALUE_TILE, &head, first_key + TILE_KEYS);

    float scores[TILE_KEYS / 2] = {0};  // four for each block of 8 keys
    EACH (step, STEPS)
      EACH (block, TILE_KEYS / 8)
        multiply_slices(scores + 4 * block, queries[step], load_keys(keys + 8 * block * KEY_PITCH + 2 * step),
                        2);
    EACH (i, TILE_KEYS / 2) {
      const int query = first_query + fragment_row(LANE, i % 4);
      const int key = first_key + i / 4 * 8 + fragment_column(LANE, i % 4);
      const float own = score(OPERAND_TYPES & head, query, key, scores[i]);
      // Only the places past the end of the last tile need the test.
      scores[i] = i / 4 * 8 + 7 <= (KEYS - 1) % TILE_KEYS || key < KEYS ? own : -INFINITY;
    }
    update_softmax(&rows, scores, exchange);

    // The results of two instructions lie in the lanes just as operand A of another does.
    EACH (step, TILE_KEYS / 16) {
      uint words[4];
      EACH (i, 4) words[i] = pack_pair((float2)(scores[8 * step + 2 * i], scores[8 * step + 2 * i + 1]));
      const FragmentA weights = fragment_of((uint4)(words[0], words[1], words[2], words[3]), exchange);
      EACH (block, BLOCKS) {
        const FragmentB tile = load_transposed(values + 16 * step * VALUE_PITCH + block, VALUE_PITCH);
        multiply_slices(rows.sums[block], weights, tile, 2);
      }
    }
  }
  store_rows(output, &rows, &head, first_query, exchange);
}
