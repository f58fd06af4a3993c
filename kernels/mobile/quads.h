// What the mobile kernels share. They use no local memory, and work on quads: four channels in one vector.
// A work-item keeps a few pixels × a few quads of filters in registers:
//
//                        4 filters                  4 filters
//     4 channels       +-----------+               +---------+
//     [ pixel 0 ]  ×   | weights,  |  4 channels = | pixel 0 |    for each of WORK_QUADS
//     [ pixel 1 ]      | 4 quads   |               | pixel 1 |
//                      +-----------+               +---------+
//
// The Plan's own matrices of quads lie in buffers or in images.
//
// HALF_ARITHMETIC   a quad is held as four halves, rather than four floats
// STORED_HALF       the Plan's own matrices hold the tensors' 16-bit numbers

#include "base.h"

#define QUADS(count) CEIL_DIV(count, 4)

// The macros that end in 0 and 1 are picked by a switch: READ_QUAD(HALF, pointer) reads a tensor's elements.
#define READ_QUAD(is_half, from) JOIN(READ_QUAD_, is_half)(from)
#define READ_QUAD_0(from) (*(global const WHOLE_QUAD*)(from))
#define WRITE_QUAD(is_half, to, value) JOIN(WRITE_QUAD_, is_half)(to, value)
#define WRITE_QUAD_0(to, value) (*(global WHOLE_QUAD*)(to) = (value))
#define WRITE_QUAD_1(to, value) STORE_16_BIT(4, to, value)

#ifdef QUANTIZED  // A quad is a word of four bytes, as common/dot.h multiplies them.
#include "common/dot.h"
typedef uint quad;
#elif HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half4 quad;
#define READ_QUAD_1(from) (*(global const half4*)(from))
#ifndef cl_khr_fp16
#define restrict  // NVIDIA's compiler fails on a half4 that it knows to be read-only.
#endif
#else
typedef float4 quad;
#define READ_QUAD_1(from) LOAD_16_BIT(4, from)
#endif

// `WHOLE_QUAD` is a quad with all of its precision, and `widened` makes one.
#ifdef QUANTIZED
#define WHOLE_QUAD uint
#define widened(lanes) (lanes)
#else
#define WHOLE_QUAD float4
#define widened to_floats

// Some compilers have half's operators but none of its functions, so these go lane by lane.
INLINE quad to_quad(const float4 lanes) { return (quad)(lanes.x, lanes.y, lanes.z, lanes.w); }
INLINE float4 to_floats(const quad lanes) { return (float4)(lanes.x, lanes.y, lanes.z, lanes.w); }
#endif

#if HALF_ARITHMETIC && defined(cl_khr_fp16)
#define READ_TEXEL read_imageh
#else
#define READ_TEXEL(image, sampler, place) to_quad(read_imagef(image, sampler, place))
#endif

#ifdef QUANTIZED
typedef uchar stored;
#elif STORED_HALF
#ifdef BFLOAT16_TENSORS
typedef bfloat stored;
#else
typedef half stored;
#endif
#else
typedef float stored;
#endif

// A matrix of quads, as a kernel's parameter. Outside an image, the sampler gives zeros.
#define SOURCE(is_image) JOIN(SOURCE_, is_image)
#define SOURCE_0 global const stored* restrict
#define SOURCE_1 read_only image2d_t
#define TARGET(is_image) JOIN(TARGET_, is_image)
#define TARGET_0 global stored* restrict
#define TARGET_1 write_only image2d_t

#define GET(is_image, matrix, columns, row, column) JOIN(GET_, is_image)(matrix, columns, row, column)
#define GET_0(matrix, columns, row, column) \
  READ_QUAD(STORED_HALF, matrix + 4 * (size_t)((row) * (columns) + (column)))
#define GET_1(matrix, columns, row, column) READ_TEXEL(matrix, ZERO_BORDER, (int2)(column, row))
#define PUT(is_image, matrix, columns, row, column, value) \
  JOIN(PUT_, is_image)(matrix, columns, row, column, value)
#define PUT_0(matrix, columns, row, column, value) \
  WRITE_QUAD(STORED_HALF, matrix + 4 * (size_t)((row) * (columns) + (column)), value)
#define PUT_1(matrix, columns, row, column, value) write_imagef(matrix, (int2)(column, row), value)

#if ANY_IMAGE
constant sampler_t ZERO_BORDER = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
#endif

typedef struct {
  uint pixels, channels;  // either may lie past the end
} ThreadCoordinate;

// A work-item's block of pixels, and which of `blocks` blocks of channels it takes. The work-group's shape is
// only asked for here, so one build serves every local size.
INLINE ThreadCoordinate thread_coordinate(const uint blocks) {
  const uint across = get_local_size(0), down = get_local_size(1);
  uint group = get_group_id(0);
  const uint first = peel(&group, CEIL_DIV(blocks, down)) * down;
  const ThreadCoordinate thread = {group * across + get_local_id(0), first + get_local_id(1)};
  return thread;
}
