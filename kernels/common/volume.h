// A 3-D convolution, as a 2-D one whose images are the slices of its output. BATCH counts those slices, and
// `n` numbers them through the batch, so tiles and the epilogue need no change. Only a loader differs: it
// also sums over the kernel's depth, each tap t of which reads the input's slice
//
//   z = FIRST_Z(n) + t · DILATION_Z,   at   INPUT_INDEX(n, c, y, x) + SLICE_OFFSET(z),   if INSIDE_Z(z)
//
// CONVOLUTION_3D   is defined only for 3-D layers
// DEPTH            is a constant even in a program for dynamic shapes

#define SPAN_DEPTH ((KERNEL_DEPTH - 1) * DILATION_Z + 1)
#define OUT_DEPTH ((DEPTH + PAD_FRONT + PAD_BACK - SPAN_DEPTH) / STRIDE_Z + 1)

// Which volume of the batch an output slice belongs to, and where in that it lies.
#define VOLUME_OF(n) ((int)((uint)(n) / OUT_DEPTH))
#define OUT_Z(n) ((int)((uint)(n) % OUT_DEPTH))
#define FIRST_Z(n) (OUT_Z(n) * STRIDE_Z - PAD_FRONT)

#ifdef INPUT_PADDING_MODE
#define IN_SLICE(y, x) (STORED_Y(y) * WIDTH + STORED_X(x))
#define STORED_Z(z) stored_coordinate(z, DEPTH)
#define INSIDE_Z(z) true
#else
#define IN_SLICE(y, x) ((y) * WIDTH + (x))
#define STORED_Z(z) (z)
#define INSIDE_Z(z) (PAD_FRONT + PAD_BACK == 0 || (uint)(z) < DEPTH)
#endif

#define SLICE_OFFSET(z) (STORED_Z(z) * HEIGHT * WIDTH * (NHWC ? CHANNELS : 1))

#undef INPUT_INDEX
#if NHWC
#define INPUT_INDEX(n, c, y, x) ((VOLUME_OF(n) * DEPTH * HEIGHT * WIDTH + IN_SLICE(y, x)) * CHANNELS + (c))
#else
#define INPUT_INDEX(n, c, y, x) ((VOLUME_OF(n) * CHANNELS + (c)) * DEPTH * HEIGHT * WIDTH + IN_SLICE(y, x))
#undef OUTPUT_INDEX
#define OUTPUT_INDEX(n, k, y, x) \
  ((((VOLUME_OF(n) * FILTERS + (k)) * OUT_DEPTH + OUT_Z(n)) * OUT_HEIGHT + (y)) * OUT_WIDTH + (x))
#endif
