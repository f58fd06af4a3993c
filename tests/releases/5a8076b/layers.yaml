name: released
small: &small {in_channels: 4, out_channels: 8, height: 8, width: 6}
defaults: {batch: 2, kernel: 3}
layers:
  - {<<: *small, name: plain, padding: same, count: 2}
  - {<<: *small, name: reflected, padding: 1, padding_mode: reflect, precision: bf16, layout: nhwc}
  - {<<: *small, name: transposed, transposed: true, stride: 2, padding: 1, output_padding: [1, 0]}
  - {<<: *small, name: volume, depth: 5, kernel: [2, 3, 3], stride: [2, 1, 1], padding: [1, 0, 1]}
  - {name: image, in_channels: 3, height: 8, width: 6, kernel: 5, image_type: uint8, output_type: float32, separable: true}
