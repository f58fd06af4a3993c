// How producers and consumers synchronise on Ampere and later: named barriers, mbarriers and asynchronous
// copies. An mbarrier completes a phase once a set number of threads have arrived. Phases count from 0.

// The shuffle tells the compiler that the index is uniform across a warp.
INLINE int warpgroup_index(void) {
  int warpgroup;
  asm volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;"
               : "=r"(warpgroup)
               : "r"((uint)get_local_id(0) / WARPGROUP));
  return warpgroup;
}

// Runs `text` on barrier number `first + index`, where the index is below `count`.
#if LITERAL_BARRIERS
// A kernel with a barrier's number in a register takes all 16, of the 24 that a compute unit of sm_120 has.
// So there is a branch for each number, and they are consecutive.
#define BARRIER_CASE(i, text, first, count, index) \
  if (i < (count) && (index) == i) asm volatile(text ::"n"((first) + i) : "memory")
// clang-format off
#define NAMED_BARRIER(...)                                                                  \
  BARRIER_CASE(0, __VA_ARGS__); BARRIER_CASE(1, __VA_ARGS__); BARRIER_CASE(2, __VA_ARGS__); \
  BARRIER_CASE(3, __VA_ARGS__); BARRIER_CASE(4, __VA_ARGS__); BARRIER_CASE(5, __VA_ARGS__); \
  BARRIER_CASE(6, __VA_ARGS__); BARRIER_CASE(7, __VA_ARGS__)
// clang-format on
#else
#define NAMED_BARRIER(text, first, count, index) asm volatile(text ::"r"((first) + (index)) : "memory")
#endif

INLINE void warpgroup_barrier(const int warpgroup) {
  NAMED_BARRIER("bar.sync %0, 128;", 1, CONSUMERS + PRODUCERS, warpgroup);
}

// At the kernel's start, each consumer waits once until the one before it is some steps ahead.
INLINE void ping_pong_wait(const int warpgroup) {
  NAMED_BARRIER("bar.sync %0, 256;", 1 + CONSUMERS + PRODUCERS, CONSUMERS - 1, warpgroup - 1);
}
INLINE void ping_pong_release(const int warpgroup) {
  NAMED_BARRIER("bar.arrive %0, 256;", 1 + CONSUMERS + PRODUCERS, CONSUMERS - 1, warpgroup - 1);
}

INLINE void mbarrier_init(local ulong* mbarrier, const int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(ADDRESS(mbarrier)), "r"(arrivals) : "memory");
}

#if INSTRUCTION == WGMMA
#define POLL "mbarrier.try_wait"  // which may sleep
#else
#define POLL "mbarrier.test_wait"
#endif

// Phase -1 counts as complete.
INLINE void mbarrier_wait(local ulong* mbarrier, const uint phase) {
  asm volatile("{ .reg .pred over; AGAIN: " POLL ".parity.shared.b64 over, [%0], %1; @!over bra AGAIN; }"
               :
               : "r"(ADDRESS(mbarrier)), "r"(phase % 2)
               : "memory");
}

INLINE void mbarrier_arrive(local ulong* mbarrier) {
  asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(ADDRESS(mbarrier))
               : "memory");
}

// One arrival for each warp.
INLINE void mbarrier_arrive_warp(local ulong* mbarrier) {
  asm volatile("bar.warp.sync -1;" ::: "memory");
  if (THREAD % 32 == 0) mbarrier_arrive(mbarrier);
}

// A warpgroup starts to copy many vectors. The mbarrier's phase does not complete until they have arrived.
INLINE void copy_bulk_async(local Vector* to, global const Vector* from, const int count,
                            local ulong* mbarrier) {
#if INSTRUCTION == WGMMA
  if (THREAD == 0) {
    asm volatile(
        "mbarrier.expect_tx.shared.b64 [%3], %2;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(ADDRESS(to)), "l"(from), "r"(count * 16), "r"(ADDRESS(mbarrier))
        : "memory");
  }
#else
  EACH (i, count / WARPGROUP) copy_async(to + i * WARPGROUP + THREAD, from + i * WARPGROUP + THREAD, true);
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(ADDRESS(mbarrier)) : "memory");
#endif
}

INLINE void mbarrier_arrive_after_copies(local ulong* mbarrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(ADDRESS(mbarrier)) : "memory");
}

// On Hopper, a warpgroup can give up registers that another then takes. All start with REGISTERS.
#define SET_REGISTERS(count)                                                                 \
  if ((count) < REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count)); \
  if ((count) > REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))

// Replaces each of `count` words by the largest among `lanes` lanes of a warp that are `stride` apart. A word
// is a pair of positive bfloats, which are compared separately. Across a whole warp, the second must be zero.
INLINE void max_across_lanes(uint* words, const int count, const int lanes, const int stride,
                             local Vector* scratch) {
  if (lanes == 32) {
    EACH (i, count) asm volatile("redux.sync.max.u32 %0, %0, -1;" : "+r"(words[i]));
    return;
  }
  UNROLLED for (int distance = stride; distance < lanes * stride; distance *= 2) {
    EACH (i, count) {
      uint other;
      asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(words[i]), "r"(distance));
      asm("max.bf16x2 %0, %0, %1;" : "+r"(words[i]) : "r"(other));
    }
  }
}
