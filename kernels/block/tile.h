// The pixels of a work-group of matrix_block.cl, and its patch of the input in local memory.
//
// A tile has ROWS rows of 16 outputs, and an instruction takes one row. Each quad of lanes has two adjacent
// outputs of it, and the QUAD_COLUMNS columns of input that begin under them.
//
// TILE_WIDTH   the outputs of a row that count. The others would need columns beyond the last quad's.
// FULL_WIDTH   the quads hold whole rows of the input, without their padding
// IMAGES       in a tile: 1, or with FULL_WIDTH also 2 or 4, side by side
// SPLIT        work-groups that share a tile, and divide the last layer's filters

#define ITEM ((uint)get_local_id(0))
#define ITEMS (WARPS * SUBGROUP)
#define QUAD (LANE / 4)
#define IMAGE_QUADS (8 / IMAGES)
#define QUAD_COLUMNS (2 * STRIDE_X)
#define SHIFT (FULL_WIDTH ? PAD_LEFT : 0)  // from a quad's first tap to its first column

// The patch is [PATCH_ROWS][quad][QUAD_COLUMNS][SLICES] vectors. With one more after each quad, the eight
// rows of an ldmatrix lie in different banks.
#define SLICES (CHANNELS / 8)
#define PATCH_ROWS ((ROWS - 1) * STRIDE_Y + SPAN_HEIGHT)
#define QUAD_PITCH (QUAD_COLUMNS * SLICES + 1)
#define ROW_PITCH (8 * QUAD_PITCH)

typedef struct {
  int image, y, x;  // of its first output
  int share;        // of the SPLIT
  int4 sizes;
} Tile;

// A pixel's number in its tensor, and whether there is such a pixel.
typedef struct {
  int number;
  bool inside;
} Pixel;

INLINE Tile own_tile(const int4 sizes) {
  uint group = get_group_id(0);
  const int share = peel(&group, SPLIT), x = peel(&group, CEIL_DIV(OUT_WIDTH, TILE_WIDTH));
  const int y = peel(&group, CEIL_DIV(OUT_HEIGHT, ROWS));
  return (Tile){group * IMAGES, y * ROWS, x * TILE_WIDTH, share, sizes};
}

INLINE int input_y(const Tile tile, const int row) { return tile.y * STRIDE_Y - PAD_TOP + row; }

INLINE int input_x(const Tile tile, const uint quad, const int column) {
  return tile.x * STRIDE_X - PAD_LEFT + SHIFT + quad % IMAGE_QUADS * QUAD_COLUMNS + column;
}

// In a tile as high as the image, the compiler knows which rows are padding.
INLINE bool may_be_inside(const Tile tile, const int row) {
  const int4 sizes = tile.sizes;
  return !FULL_WIDTH || OUT_HEIGHT > ROWS || (uint)(row - PAD_TOP) < HEIGHT;
}

// Whether a row lies below the padding. It reads the height from the argument, so that the branch stays even
// where it is never taken. Without that, NVIDIA's compiler starts many rows at once, and spills.
INLINE bool is_past_the_end(const Tile tile, const int row) {
  return input_y(tile, row) >= tile.sizes.s1 + PAD_BOTTOM;
}

// Whether a column of the lane's quad is padding. Each row that needs the test costs registers, so it is left
// out for rows that are padding in no tile. Those further below reach only outputs that are not stored.
INLINE bool is_padding(const Tile tile, const int row, const int column) {
  const int4 sizes = tile.sizes;
  const int below = (row - PAD_TOP + ROWS * STRIDE_Y - HEIGHT % (ROWS * STRIDE_Y)) % (ROWS * STRIDE_Y);
  const bool is_tested = row < PAD_TOP || below < PAD_BOTTOM;
  return !INSIDE(is_tested ? input_y(tile, row) : 0, input_x(tile, QUAD, column));
}

INLINE Pixel input_pixel(const Tile tile, const int row, const uint quad, const int column) {
  const int4 sizes = tile.sizes;
  const int image = tile.image + quad / IMAGE_QUADS, y = input_y(tile, row);
  const int x = input_x(tile, quad, column);
  return (Pixel){(image * HEIGHT + y) * WIDTH + x, INSIDE(y, x) & (IMAGES == 1 || image < BATCH)};
}

INLINE Pixel output_pixel(const Tile tile, const int row, const int column) {
  const int4 sizes = tile.sizes;
  const int image = tile.image + QUAD / IMAGE_QUADS, y = tile.y + row, x = QUAD % IMAGE_QUADS * 2 + column;
  const bool inside = (y < OUT_HEIGHT) & (x < min(TILE_WIDTH, OUT_WIDTH - tile.x));
  return (Pixel){(image * OUT_HEIGHT + y) * OUT_WIDTH + tile.x + x, inside & (IMAGES == 1 || image < BATCH)};
}

#ifdef QUANTIZED
// Eight bytes as the pixels of quantized.h.
INLINE Vector widened(const uint2 bytes, const uint zero_points) {
  const uint flip = INPUT_LEAST ? 0x80808080 : 0;
  const uint negated = (zero_points ^ flip) & 0x00ff00ff | 0x80008000;
  uint words[4];
  EACH (i, 4) {
    const uint four = (i < 2 ? bytes.x : bytes.y) ^ flip;
#if PTX
    asm("prmt.b32 %0, %1, 0, %2;" : "=r"(words[i]) : "r"(four), "r"(i % 2 ? 0x4342 : 0x4140));
#else
    words[i] = as_uint(convert_ushort2(as_uchar2((ushort)(four >> i % 2 * 16))));
#endif
    words[i] = add_pairs(words[i], negated);
  }
  return (Vector)(words[0], words[1], words[2], words[3]);
}
#endif

// `bias` is the first layer's, which in int8 has the zero point.
INLINE void load_patch(local Vector* patch, global const element* input, const Tile tile,
                       EPILOGUE_BIAS_PARAMETER) {
  ROLLED for (uint vector = ITEM; vector < 8 * QUAD_COLUMNS * SLICES; vector += ITEMS) {
    uint quad = vector;
    const int slice = peel(&quad, SLICES), column = peel(&quad, QUAD_COLUMNS);
#ifdef QUANTIZED
    uint2 bytes[PATCH_ROWS];
    EACH (row, PATCH_ROWS) {
      const Pixel pixel = input_pixel(tile, row, quad, column);
      const uint index = pixel.number * INPUT_TENSOR_CHANNELS + 8 * slice;
      bytes[row] =
          *(pixel.inside ? (global const uint2*)(input + index) : (global const uint2*)&bias->padding);
    }
    EACH (row, PATCH_ROWS) patch[row * ROW_PITCH + vector + quad] = widened(bytes[row], bias->padding.x);
#else
    EACH (row, PATCH_ROWS) {
      const Pixel pixel = input_pixel(tile, row, quad, column);
      const uint index = pixel.inside ? pixel.number * INPUT_TENSOR_CHANNELS + 8 * slice : 0;
      copy_async(patch + row * ROW_PITCH + vector + quad, input + index, pixel.inside);
    }
#endif
  }
}

// Operand A: two columns of each quad, from `column` on, and one or two K slices.
INLINE FragmentA load_pixels(local const Vector* patch, const int row, const int column, const int slice,
                             const int slices) {
  const int offset = LANE % 8 * QUAD_PITCH + LANE / 8 % 2 * SLICES + LANE / 16;
  return load_matrices_a(patch + row * ROW_PITCH + column * SLICES + slice, &offset, slices);
}
