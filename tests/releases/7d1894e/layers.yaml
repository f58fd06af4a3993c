name: released
defaults: {batch: 2, kernel: 3, in_channels: 4, out_channels: 8, height: 8, width: 6}
layers:
  - {name: plain, padding: same, count: 2}
  - {name: uneven, kernel: 3x1, stride: [2, 1], dilation: "2", padding: [0, 1, 2, 0], groups: 2}
  - {name: half, precision: fp16, layout: nc4hw4}
  - {name: pruned, layout: nhwc, precision: tf32, sparsity: 90% kernels}
