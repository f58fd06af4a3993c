// Squeeze and excitation in two launches, for tensors whose channels are adjacent:
//
//   gate[image][channel] = second layer(first layer(sum of the input over its pixels))
//
// The first layer is linear up to its activation, so each work-group of `squeeze` applies it to the sums of
// its own tile. Each work-group of `excite` adds those partial results up, computes the gates of its own
// channels, and uses them on its tile.
//
//   axes          [images][PIXELS][CHANNELS]
//   work-groups   [images][PIXEL_TILES][CHANNEL_TILES]
//   work-items    [ROWS of pixels][COLUMNS of LANES channels], and a few more that only help with the layers
//   partials      [the work-groups of `squeeze`][HIDDEN]
//
// TILE_PIXELS   the pixels of a work-group
// BATCH         the pixels whose loads a work-item has in flight

#include "operands.h"

#define ROWS (ITEMS / COLUMNS)
#define TILE_CHANNELS (COLUMNS * LANES)

typedef struct {
  int image, first_channel;
  // The work-item's own first channel, and its pixels, which are ROWS apart.
  int channel, first_pixel, end_pixel;
  global const int* table;
} Tile;

INLINE Tile own_tile(global const int* table) {
  uint group = get_group_id(0), row = get_local_id(0);
  Tile tile = {.table = table};
  tile.first_channel = peel(&group, CHANNEL_TILES) * TILE_CHANNELS;
  const int first_pixel = peel(&group, PIXEL_TILES) * TILE_PIXELS;
  tile.image = group;
  tile.channel = tile.first_channel + peel(&row, COLUMNS) * LANES;
  tile.first_pixel = first_pixel + row;
  const bool has_pixels = row < ROWS && tile.channel < CHANNELS;
  tile.end_pixel = has_pixels ? min(first_pixel + TILE_PIXELS, PIXELS) : 0;
  return tile;
}

// Past the tile's end this is its last pixel, so that loads need no branch.
INLINE Place place_in(const Tile* tile, const int pixel) {
  Place place = {.table = tile->table};
  place.along[0] = tile->image;
  place.along[1] = min(pixel, tile->end_pixel - 1);
  place.along[2] = tile->channel;
  return place;
}

// The work-group computes `width` sums at once. Work-item i adds to sum i % width, and takes every
// (ITEMS / width)th term.
#define STEPS(terms, width) CEIL_DIV(terms, ITEMS / (width))

// Only the last step can lie past the end. Work-items beyond the last whole `width` repeat others' terms, and
// their shares are ignored.
INLINE bool has_term(const int step, const int terms, const int width) {
  return step + 1 < STEPS(terms, width) || (uint)get_local_id(0) < (terms - step * (ITEMS / width)) * width;
}

// A work-item's element of a [terms][width] tile in one of its steps. The tile is the corner of a matrix
// whose rows are `pitch` apart. Past that matrix's `rows` and `columns`, the element is 0.
INLINE float element_at(global const float* matrix, const int step, const int terms, const int width,
                        const int rows, const int columns, const int pitch) {
  uint row = get_local_id(0);
  const int column = peel(&row, width), term = step * (ITEMS / width) + row;
  return term < min(terms, rows) && column < columns ? matrix[term * pitch + column] : 0;
}

// Gives the first `width` work-items the totals. A barrier must follow before `shares` is written again.
INLINE float total_of(const float share, local float* shares, const int width) {
  const int item = get_local_id(0);
  shares[item] = share;
  barrier(CLK_LOCAL_MEM_FENCE);
  float total = 0;
  if (item < width)
    for (int sharer = 0; sharer < ITEMS / width; ++sharer) total += shares[sharer * width + item];
  return total;
}

// A vector times a [terms][width] tile, of which `own` has the work-item's elements. See `total_of`.
INLINE float product(local const float* vector, const float* own, local float* shares, const int terms,
                     const int width) {
  vector += (uint)get_local_id(0) / width;
  float share = 0;
  EACH (step, STEPS(terms, width))
    if (has_term(step, terms, width)) share += vector[step * (ITEMS / width)] * own[step];
  return total_of(share, shares, width);
}
