// A work-group's tile, and the way of its patch into local memory and of its outputs out of there.
//
// The patch and then the outputs lie in the same vectors, each as [image][row][column][slice]. Pixels, bands
// and images are padded so that any eight consecutive strips begin in different banks. A strided layer has
// the columns of its patch sorted by phase, so that the pixels of a tap are adjacent.
//
// TILE_IMAGES, TILE_BANDS, TILE_WIDTH   the tile has that many strips, each of WORK_HEIGHT outputs
// TILE_SLICES, TILE_BLOCKS              its slices of channels, and its blocks of eight filters
// PATCH_LAYOUT, STAGING_LAYOUT          the fields of a `Layout`

#define ITEMS (WARP * WARPS_M * WARPS_N)
#define ITEM ((uint)get_local_id(0))
#define TILE_STRIPS (TILE_IMAGES * TILE_BANDS * TILE_WIDTH)
#define TILE_HEIGHT (TILE_BANDS * WORK_HEIGHT)
#define PATCH_HEIGHT ((TILE_HEIGHT - 1) * STRIDE_Y + SPAN_HEIGHT)
#define PATCH_WIDTH ((TILE_WIDTH - 1) * STRIDE_X + SPAN_WIDTH)

typedef struct {
  int image, top, left, block;  // of the first output
} Tile;

// Blocks of filters change fastest, so that the work-groups which share cache lines run together.
INLINE Tile own_tile(const int4 sizes) {
  uint number = get_group_id(0);
  Tile tile;
  tile.block = peel(&number, CEIL_DIV(FILTERS, 8 * TILE_BLOCKS)) * TILE_BLOCKS;
  tile.left = peel(&number, CEIL_DIV(OUT_WIDTH, TILE_WIDTH)) * TILE_WIDTH;
  tile.top = peel(&number, CEIL_DIV(OUT_HEIGHT, TILE_HEIGHT)) * TILE_HEIGHT;
  tile.image = number * TILE_IMAGES;
  return tile;
}

// Pitches in vectors. After each `band_rows` rows come `band_padding` unused vectors.
typedef struct {
  uint pixel, row, band_rows, band_padding, image;
} Layout;

INLINE int offset_in(const Layout layout, const int image, const uint y, const int x) {
  return image * layout.image + y * layout.row + y / layout.band_rows * layout.band_padding +
         x * layout.pixel;
}

INLINE int patch_offset(const int image, const int y, const uint x) {
  const Layout layout = {PATCH_LAYOUT};
  return offset_in(layout, image, y, x % STRIDE_X * CEIL_DIV(PATCH_WIDTH, STRIDE_X) + x / STRIDE_X);
}

INLINE int staging_offset(const int image, const int y, const int x) {
  const Layout layout = {STAGING_LAYOUT};
  return offset_in(layout, image, y, x);
}

typedef struct {
  int image, y, x;  // of its first output, within the tile
} Strip;

INLINE Strip strip_at(uint number) {
  const int x = peel(&number, TILE_WIDTH), band = peel(&number, TILE_BANDS);
  const Strip strip = {number, band * WORK_HEIGHT, x};
  return strip;
}

// The work-items share `rows` rows of `length` accesses each. A work-item keeps its place `along` the rows
// while it goes down them, which leaves it little arithmetic for each access.
#define ROWS_AT_ONCE(length) GREATER(ITEMS / (length), 1)
#define EACH_OWN_PLACE(along, length)                                                                  \
  ROLLED for (int along = ITEM % (length); along < (length) && ITEM / (length) < ROWS_AT_ONCE(length); \
              along += ITEMS)
#define EACH_ROW_PASS(pass, length, rows) EACH (pass, CEIL_DIV(rows, ROWS_AT_ONCE(length)))
#define OWN_ROW(pass, length) ((int)((length) < ITEMS ? ITEM / (length) : 0) + (pass) * ROWS_AT_ONCE(length))
#define HAS_ROW(pass, length, rows) \
  (((pass) + 1) * ROWS_AT_ONCE(length) <= (rows) || OWN_ROW(pass, length) < (rows))

// Pixels that are no whole number of vectors come one number at a time.
INLINE void load_slice(local Vector* to, global const Value* from, const int channel, const bool inside,
                       const int4 sizes) {
  if (CHANNELS % 8 == 0) {
    copy_async(to, from, inside & (channel < CHANNELS));
    return;
  }
  Value values[8];
  EACH (i, 8)
    values[i] = inside & (i < CHANNELS) & (channel + i < CHANNELS) ? from[INPUT_INDEX(0, i, 0, 0)] : 0;
  Vector vector;
  encode(&vector, values, 1);
  *to = vector;
}

#define PATCH_ROW_LOADS (PATCH_WIDTH * TILE_SLICES)

INLINE void load_patch(local Vector* patch, global const Value* input, const Tile tile, const int4 sizes) {
  const int top = tile.top * STRIDE_Y - PAD_TOP, left = tile.left * STRIDE_X - PAD_LEFT;
  ROLLED for (int image = 0; image < TILE_IMAGES; ++image) {
    const int n = TILE_IMAGES > 1 ? min(tile.image + image, BATCH - 1) : tile.image;
    EACH_OWN_PLACE (along, PATCH_ROW_LOADS) {
      const int x = (uint)along / TILE_SLICES, slice = (uint)along % TILE_SLICES;
      const int channel = 8 * ((uint)tile.block / GEMM_BLOCKS * GEMM_SLICES + slice);
      EACH_ROW_PASS (pass, PATCH_ROW_LOADS, PATCH_HEIGHT) {
        const int y = OWN_ROW(pass, PATCH_ROW_LOADS);
        if (!HAS_ROW(pass, PATCH_ROW_LOADS, PATCH_HEIGHT)) continue;
        global const Value* from = input + INPUT_INDEX(n, channel, top + y, left + x);
        load_slice(patch + patch_offset(image, y, x) + slice, from, channel, INSIDE(top + y, left + x),
                   sizes);
      }
    }
  }
}

#if PROLOGUE
// Each work-item applies the prologue to the vectors that it has copied, so that takes no barrier.
INLINE void transform_patch(local Vector* patch, global const float* affine, const Tile tile,
                            const int4 sizes) {
  const int top = tile.top * STRIDE_Y - PAD_TOP, left = tile.left * STRIDE_X - PAD_LEFT;
  ROLLED for (int image = 0; image < TILE_IMAGES; ++image) {
    EACH_OWN_PLACE (along, PATCH_ROW_LOADS) {
      const int x = (uint)along / TILE_SLICES, slice = (uint)along % TILE_SLICES;
      const int channel = 8 * ((uint)tile.block / GEMM_BLOCKS * GEMM_SLICES + slice);
      if (channel >= CHANNELS) continue;
      VectorAffine own;
      load_vector_affine(&own, affine, min(tile.image + image, BATCH - 1), channel, sizes);
      wait_for_copies();
      EACH_ROW_PASS (pass, PATCH_ROW_LOADS, PATCH_HEIGHT) {
        const int y = OWN_ROW(pass, PATCH_ROW_LOADS);
        if (!HAS_ROW(pass, PATCH_ROW_LOADS, PATCH_HEIGHT)) continue;
        local Vector* place = patch + patch_offset(image, y, x) + slice;
        const Vector result = transformed(place, &own);
        if (INSIDE(top + y, left + x)) *place = result;
      }
    }
  }
}
#endif

#define STORE_ELEMENTS (STORE_BYTES / TARGET_BYTES)
#define PIXEL_STORES (LESSER(8 * TILE_BLOCKS, FILTERS) / STORE_ELEMENTS)
#define TILE_ROW_STORES (TILE_WIDTH * PIXEL_STORES)

INLINE void store_tile(global Target* restrict output, global const Target* restrict residual,
                       local const Vector* staging, const Tile tile, const EpilogueConstants constants,
                       const int4 sizes) {
#ifdef OUTPUT_SCATTERED  // Neighbouring work-items take neighbouring pixels: see common/storage.h.
  ROLLED for (uint own = ITEM; own < TILE_IMAGES * TILE_HEIGHT * TILE_ROW_STORES; own += ITEMS) {
    uint image = own;
    const int x = peel(&image, TILE_WIDTH), y = peel(&image, TILE_HEIGHT), store = peel(&image, PIXEL_STORES);
    const int n = tile.image + image, filter = 8 * tile.block + store * STORE_ELEMENTS;
    if (n >= BATCH || filter >= FILTERS || tile.top + y >= OUT_HEIGHT || tile.left + x >= OUT_WIDTH) continue;
    const Stored stored = ((local const Stored*)(staging + staging_offset(image, y, x)))[store];
    store_result(output, OUTPUT_INDEX(n, filter, tile.top + y, tile.left + x), 0, stored, sizes);
  }
#else
  ROLLED for (int image = 0; image < TILE_IMAGES && tile.image + image < BATCH; ++image) {
    EACH_OWN_PLACE (along, TILE_ROW_STORES) {
      const int x = (uint)along / PIXEL_STORES, store = (uint)along % PIXEL_STORES;
      const int filter = 8 * tile.block + store * STORE_ELEMENTS;
      if (filter >= FILTERS || tile.left + x >= OUT_WIDTH) continue;
      const int first = OUTPUT_INDEX(tile.image + image, filter, tile.top, tile.left + x);
      Stored held[CEIL_DIV(TILE_HEIGHT, ROWS_AT_ONCE(TILE_ROW_STORES))];
      EACH_EPILOGUE_PASS (purpose)
        EACH_ROW_PASS (pass, TILE_ROW_STORES, TILE_HEIGHT) {
          const int y = OWN_ROW(pass, TILE_ROW_STORES), index = first + OUTPUT_INDEX(0, 0, y, 0);
          if (!HAS_ROW(pass, TILE_ROW_STORES, TILE_HEIGHT)) continue;
          const bool valid = tile.top + y < OUT_HEIGHT;
          if (purpose == EPILOGUE_LOAD) {
            held[pass] = valid ? *(global const Stored*)(residual + index) : 0;
            continue;
          }
          Stored stored = ((local const Stored*)(staging + staging_offset(image, y, x)))[store];
          if (HAS_RESIDUAL) stored = finish_stored(stored, held[pass], constants);
          if (valid) store_result(output, index, 0, stored, sizes);
        }
    }
  }
#endif
}
