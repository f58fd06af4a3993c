// The functions of sync_ptx.h that the synchronous main loop needs, in standard OpenCL C.

INLINE int warpgroup_index(void) { return (uint)get_local_id(0) / WARPGROUP; }

INLINE void warpgroup_barrier(const int warpgroup) { barrier(CLK_LOCAL_MEM_FENCE); }

INLINE void copy_bulk_async(local Vector* to, global const Vector* from, const int count,
                            local ulong* mbarrier) {
  for (int i = THREAD; i < count; i += WARPGROUP) to[i] = from[i];
}

// In place of shuffles, the words pass through the warpgroup's `scratch`. The whole work-group must call
// this.
INLINE void max_across_lanes(uint* words, const int count, const int lanes, const int stride,
                             local Vector* scratch) {
  local ushort2* pairs = (local ushort2*)scratch;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH (i, count) pairs[i * WARPGROUP + THREAD] = as_ushort2(words[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH (i, count) {
    ushort2 largest = 0;
    ROLLED for (int lane = 0; lane < lanes; ++lane) {
      largest = max(largest, pairs[i * WARPGROUP + (THREAD ^ lane * stride)]);
    }
    words[i] = as_uint(largest);
  }
}
