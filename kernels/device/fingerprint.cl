// A 64-bit hash of many pieces of a card's memory, which tells whether any weight has changed. Each word is
// hashed with its place, so a change of any one word always shows, and any other but for a chance of 2^-64.
//
//   pieces   [work-groups] of (address, vectors of 16 bytes)        hash   starts as 0
//
// ITEMS           the size of a work-group
// PIECE_VECTORS   the most vectors in a piece

#include "base.h"

// MurmurHash3's finaliser: a permutation in which each bit of the result depends on every bit of the input.
INLINE ulong mixed(ulong x) {
  x = (x ^ x >> 33) * 0xff51afd7ed558ccdul;
  x = (x ^ x >> 33) * 0xc4ceb9fe1a85ec53ul;
  return x ^ x >> 33;
}

// 2^64 over the golden ratio, whose multiples lie far apart.
#define STEP 0x9e3779b97f4a7c15ul

kernel void fingerprint(global const ulong2* restrict pieces, global uint* restrict hash) {
  local ulong sums[ITEMS];
  const uint item = get_local_id(0);
  const ulong2 piece = pieces[get_group_id(0)];
  global const ulong2* vectors = (global const ulong2*)piece.x;
  const ulong first_place = 2 * STEP * (get_group_id(0) * PIECE_VECTORS + item);

  ulong2 words[PIECE_VECTORS / ITEMS];
  EACH (i, PIECE_VECTORS / ITEMS) words[i] = vectors[min(item + i * ITEMS, (uint)piece.y - 1)];
  ulong sum = 0;
  EACH (i, PIECE_VECTORS / ITEMS) {
    const ulong place = first_place + 2 * STEP * i * ITEMS;
    if (item + i * ITEMS < piece.y) sum += mixed(words[i].x + place) + mixed(words[i].y + place + STEP);
  }

  for (uint distance = ITEMS / 2; distance > 0; distance /= 2) {
    if (item >= distance && item < 2 * distance) sums[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < distance) sum += sums[item + distance];
  }
  if (item == 0) atomic_xor(hash, (uint)sum), atomic_xor(hash + 1, (uint)(sum >> 32));
}
