// How a loader finds the taps of an output's window, for 2-D and 3-D layers and for every padding mode. A 2-D
// layer is a volume of one slice: see volume.h.

#ifndef CONVOLUTION_3D
#define KERNEL_DEPTH 1
#define DILATION_Z 1
#define OUT_DEPTH 1
#define FIRST_Z(n) 0
#define INSIDE_Z(z) true
#define SLICE_OFFSET(z) 0
#endif

#define KERNEL_TAPS (KERNEL_DEPTH * KERNEL_HEIGHT * KERNEL_WIDTH)
#define EACH_DEPTH_TAP(t, z, n) ROLLED for (int t = 0, z = FIRST_Z(n); t < KERNEL_DEPTH; ++t, z += DILATION_Z)

// A GEMM's loader keeps WINDOW_INDEX for the window at (top, left), and adds TAP_OFFSET for its tap at (y,
// x). With a padding mode indices are not linear, so it keeps only the start of the slice: see padding.h.
#ifdef INPUT_PADDING_MODE
#define WINDOW_INDEX(n, c, top, left) INPUT_INDEX(n, c, 0, 0)
#define TAP_OFFSET(c, top, left, y, x) INPUT_INDEX(0, c, (top) + (y), (left) + (x))
#else
#define WINDOW_INDEX(n, c, top, left) INPUT_INDEX(n, c, top, left)
#define TAP_OFFSET(c, top, left, y, x) INPUT_INDEX(0, c, y, x)
#endif
