// The instruction of mma.h on Hopper's wgmma, which reads both operands straight from local memory.
//
// EACH_WIDTH(DO)   generated: DO(n, "%0, %1, ...", SUM_OPERAND(d[0]), SUM_OPERAND(d[1]), ...) for each n that
// is used

// The last numbers say that neither operand is negated or, where the format has that choice, transposed.
// Integers have neither choice.
#if VECTOR_K == 16
#define AS_THEY_ARE ""
#elif VECTOR_K == 8
#define AS_THEY_ARE ", 1, 1, 0, 0"
#else
#define AS_THEY_ARE ", 1, 1"
#endif
#define K_AND_TYPES "k" QUOTED(MMA_K) "." SUM_TYPE "." VALUE_TYPES

// A matrix descriptor counts in vectors. Its low word has the first vector and the stride between K slices.
// Its high word has the stride between groups of eight rows, and the swizzle mode. The swizzle depends on the
// address alone, so a tap can start at any row.
#define FIRST_VECTOR(vectors) ((uint)(size_t)(vectors) / 16 % 0x4000)
#define PIXELS_HIGH (8 * ROW_VECTORS | (ROW_VECTORS == 8 ? 1u : ROW_VECTORS == 4 ? 2u : 3u) << 30)

#define WGMMA_OF_WIDTH(width, names, ...)                                                               \
  if (n == width)                                                                                       \
    asm volatile(                                                                                       \
        "{ .reg .pred p; .reg .b64 a, b; setp.ne.u32 p, %[add], 0;"                                     \
        "mov.b64 a, {%[weights], 8}; mov.b64 b, {%[pixels], %[high]};"                                  \
        "wgmma.mma_async.sync.aligned.m64n" #width K_AND_TYPES " {" names "}, a, b, p" AS_THEY_ARE ";}" \
        : __VA_ARGS__                                                                                   \
        : [weights] "r"(weights_low + repeat * 64), [pixels] "r"(pixels_low), [add] "r"((uint)add),     \
          [high] "n"(PIXELS_HIGH));

INLINE void mma(MMA_PARAMETERS) {
  const uint weights_low = FIRST_VECTOR(weights) + first_vector + (TILE_FILTERS << 16);
  const uint pixels_low = FIRST_VECTOR(pixels) + unswizzled(first_b_row, k_slice) + (1 << 16);
  EACH (repeat, REPEATS_M) {
    Sum* d = accumulators->at[repeat];
    EACH_WIDTH(WGMMA_OF_WIDTH)
  }
}

// Keeps the compiler from moving any use of the accumulators across this point.
INLINE void fence_accumulators(Accumulators* accumulators) {
  EACH_ACCUMULATOR (repeat, i) asm volatile("" : SUM_OPERAND(accumulators->at[repeat][i]));
}

INLINE void begin_mma(Accumulators* accumulators) {
  fence_accumulators(accumulators);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

INLINE void end_mma(Accumulators* accumulators) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  fence_accumulators(accumulators);
}

// wgmma reads through the async proxy, which is not ordered after ordinary stores without this fence.
INLINE void fence_stores(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
