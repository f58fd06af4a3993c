// How a producer warpgroup moves one step of operand B, the pixels, into local memory. Each of its
// OPERAND_PARTS is laid out as mma.h says.
//
// Where a vector's values are adjacent in the source and need no conversion, it is copied asynchronously.
// Otherwise `load_b` reads them into registers, before the stage is free, and `store_b` encodes them.
//
// TILE_B_ROWS      rows of B that one consumer reads; all consumers together read at most MAX_B_ROWS
// WHOLE_VECTORS    a vector's values are adjacent in the source
// ROWS_PER_LOAD    otherwise: rows that are adjacent there, and come in one load
// THREADS_K        threads that share a row, each for its own K slices

#define COPIED (WHOLE_VECTORS && OPERAND_PARTS == 1)
#define SCALE_PER_TILE (SCALED && STEP_TAPS > 1)
#define SCALE_PER_ROW (SCALED && STEP_TAPS == 1)
#define USED_B_ROWS (WARPGROUPS_N * TILE_B_ROWS)
#define THREADS_N (WARPGROUP / THREADS_K)
#define ROWS_AT_ONCE (THREADS_N * ROWS_PER_LOAD)
#define ROW_LOADS CEIL_DIV(MAX_B_ROWS, ROWS_AT_ONCE)
#define SLICE_LOADS (K_SLICES / THREADS_K)

// Neighbouring threads take neighbouring rows if each loads a single value, and otherwise K slices.
#define SCALAR (!WHOLE_VECTORS && ROWS_PER_LOAD == 1)
#define THREAD_K (THREAD / THREAD_K_STRIDE % THREADS_K)
#define THREAD_N (THREAD / (THREAD_K_STRIDE * THREADS_K) * THREAD_K_STRIDE + THREAD % THREAD_K_STRIDE)
// The threads that share a row's scale must be in one warp.
#define THREAD_K_STRIDE (!SCALAR ? 1 : SCALE_PER_ROW ? 32 / THREADS_K : THREADS_N)

// A thread's i-th row and j-th K slice.
#define OWN_ROW(i) (THREAD_N * ROWS_PER_LOAD + (i) * ROWS_AT_ONCE)
#define OWN_SLICE(j) (THREAD_K + (j) * THREADS_K)
#define OWN_VECTOR(i, j, next) \
  (swizzled(OWN_ROW(0) + (next), OWN_SLICE(j)) + (i) * ROWS_AT_ONCE * ROW_VECTORS)
#define HAS_ROW(i) (((i) + 1) * ROWS_AT_ONCE <= USED_B_ROWS || OWN_ROW(i) < USED_B_ROWS)
#define EACH_ROW_LOAD(i) \
  UNROLLED for (int i = 0; i < ROW_LOADS && (i == 0 || i * ROWS_AT_ONCE < USED_B_ROWS); ++i)

#if ROWS_PER_LOAD == 1
typedef Value Values;
#else
typedef JOIN(VALUE, ROWS_PER_LOAD) Values;
#endif

typedef struct {
  global const Value* source;
  global const float* affine;  // of a prologue
  Origin origins[ROW_LOADS];
#ifdef QUANTIZED
  global const Vector* padding;  // a vector of the input's zero point
  Value zero_point;
#endif
} Iterator;

// The padding is zeros, or else a quantised input's zero point.
#ifdef QUANTIZED
#define OPEN_ITERATOR(iterator, tensors)                                             \
  iterator.source = (tensors)->source, iterator.padding = &(tensors)->bias->padding, \
  iterator.zero_point = iterator.padding->x
#define PADDING_VALUE(iterator) (iterator)->zero_point
#else
#define OPEN_ITERATOR(iterator, tensors) \
  iterator.source = (tensors)->source, iterator.affine = (tensors)->affine
#define PADDING_VALUE(iterator) 0
#endif

INLINE void copy_pixels(local Vector* to, const Iterator* iterator, const Access access) {
  global const Value* from = iterator->source + access.index;
#if defined(QUANTIZED) && PTX
  // All copies of the zero point read one address. Unless the L1 cache keeps it, they queue at one slice of
  // the L2.
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p " CP_ASYNC
               " [%0], [%1], 16;"
               "@!p cp.async.ca.shared.global [%0], [%2], 16; }" ::"r"(ADDRESS(to)),
               "l"(from), "l"(iterator->padding), "r"((uint)access.valid)
               : "memory");
#elif defined(QUANTIZED)
  *to = access.valid ? *(global const Vector*)from : (Vector)(iterator->zero_point * 0x01010101u);
#else
  copy_async(to, from, access.valid);
#endif
}

typedef struct {
  Values at[ROW_LOADS][SLICE_LOADS][VECTOR_K];
  uint exponents[SCALE_PER_TILE ? WARPGROUPS_N : ROW_LOADS * ROWS_PER_LOAD];  // see input_scales.h
} Prefetched;

#define PREFETCHED(i, j, lane, next) ((const Value*)&prefetched->at[i][j][lane])[next]

// Which of a work tile's WARPGROUPS_N tiles a row belongs to.
INLINE uint tile_of_row(const uint row, const int4 sizes) {
  return WARPGROUPS_N > 1 ? small_quotient(row, TILE_B_ROWS) : 0;
}

INLINE uint exponent_of_row(const Prefetched* prefetched, const int i, const int next, const int4 sizes) {
  if (!SCALE_PER_TILE) return prefetched->exponents[i * ROWS_PER_LOAD + next];
  uint exponent = prefetched->exponents[0];
  EACH (tile, WARPGROUPS_N)
    if (OWN_ROW(i) >= tile * TILE_B_ROWS) exponent = prefetched->exponents[tile];
  return exponent;
}

INLINE void set_up_iterator(Iterator* iterator, const int gemm, const int first_tile, const int4 sizes) {
  EACH_ROW_LOAD (i) {
    const uint row = OWN_ROW(i), tile = tile_of_row(row, sizes);
    iterator->origins[i] = origin_of(gemm, first_tile + tile, row - tile * TILE_B_ROWS, sizes);
  }
}

INLINE void load_b(Prefetched* prefetched, const Iterator* iterator, const int step, const int4 sizes) {
#if !COPIED
  EACH_ROW_LOAD (i)
    EACH (j, SLICE_LOADS) {
      Values* values = prefetched->at[i][j];
      EACH (lane, VECTOR_K) values[lane] = PADDING_VALUE(iterator);
      EACH (lane, VECTOR_K) {
        const Access access = b_access(iterator->origins[i], step, OWN_SLICE(j), lane, sizes);
        if (!(access.valid & HAS_ROW(i))) continue;
#if WHOLE_VECTORS
        if (lane % 4 == 0) LOAD_ALIGNED(global, values + lane, iterator->source + access.index, 4)
#else
        values[lane] = *(global const Values*)(iterator->source + access.index);
#endif
      }
    }
#endif
}

INLINE void store_b(local Vector* pixels, const Prefetched* prefetched, const Iterator* iterator,
                    const int step, const int4 sizes) {
  EACH (i, ROW_LOADS) {
    if (!HAS_ROW(i)) continue;
    EACH (j, SLICE_LOADS)
      EACH (next, ROWS_PER_LOAD) {
        local Vector* to = pixels + OWN_VECTOR(i, j, next);
#if COPIED
        const Access access = b_access(iterator->origins[i], step, OWN_SLICE(j), 0, sizes);
        copy_pixels(to, iterator, access);
#else
        Value values[VECTOR_K];
        Vector parts[OPERAND_PARTS];
        EACH (lane, VECTOR_K) values[lane] = PREFETCHED(i, j, lane, next);
        encode(parts, values, scale_for(exponent_of_row(prefetched, i, next, sizes)));
        EACH (part, OPERAND_PARTS) to[part * K_SLICES * B_ROWS] = parts[part];
#endif
      }
  }
}
