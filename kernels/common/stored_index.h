// Where channel c of the pixel (y, x) of image n is stored, after a pixel shuffle by the factor r. The
// channels are ordered so that as many as possible stay adjacent:
//
//               a pixel's channels   the tensor
//   NHWC        [r][r][C]            [N][height][r][width][r][C]
//   in planes   [C][r][r]            [N][C][height][r][width][r]

#include "base.h"

INLINE int stored_index(const bool in_planes, const uint r, const uint channels, const uint height,
                        const uint width, const uint n, const uint c, const uint y, const uint x) {
  const uint run = in_planes ? r : channels / r;
  const uint plane = in_planes ? n * (channels / (r * r)) + c / (r * r) : n;
  return (((plane * height + y) * r + c / run % r) * width + x) * run + c % run;
}

// The same for a part of a tensor [N][planes][pitch], counted from the part's first element.
INLINE int index_in_part(const int planes, const int pitch, const int width, const int n, const int c,
                         const int y, const int x) {
  return (n * planes + c) * pitch + y * width + x;
}
