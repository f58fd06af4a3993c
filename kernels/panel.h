// Copies a contiguous piece of a packed panel to local memory in two halves, so that arithmetic can hide
// the wait between them: FETCH into registers, and later STASH.
//
// ITEMS   work-items that share the copy, defined by the including kernel

#include "base.h"

// A work-item's share of `floats` floats, in float4s.
#define SHARE(floats) CEIL_DIV((floats) / 4, ITEMS)

#define EACH_SHARE(floats, statement)                                \
  EACH (i, SHARE(floats)) {                                          \
    const uint at = ((uint)get_local_id(0) + i * ITEMS) * 4;         \
    if ((i + 1) * ITEMS * 4 <= (floats) || at < (floats)) statement; \
  }

#define FETCH(share, panel, floats) EACH_SHARE(floats, (share)[i] = *(global const float4*)((panel) + at))

// Leaves `gap` floats free after each row of `width`.
#define STASH(tile, share, floats, width, gap) \
  EACH_SHARE(floats, *(local float4*)((tile) + at + at / (width) * (gap)) = (share)[i])
