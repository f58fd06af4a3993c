# MobileNetV2 at width 1.0 on 224×224 images. Equal layers stand once, with a count.
name: mobilenet_v2
defaults: {batch: 1}
layers:
  - {name: stem, in_channels: 3, out_channels: 32, height: 224, width: 224, kernel: 3, stride: 2, padding: 1}
  - {name: block1.depthwise, in_channels: 32, out_channels: 32, height: 112, width: 112, kernel: 3, padding: 1, groups: 32}
  - {name: block1.project, in_channels: 32, out_channels: 16, height: 112, width: 112, kernel: 1}
  - {name: block2.expand, in_channels: 16, out_channels: 96, height: 112, width: 112, kernel: 1}
  - {name: block2.depthwise, in_channels: 96, out_channels: 96, height: 112, width: 112, kernel: 3, stride: 2, padding: 1, groups: 96}
  - {name: block2.project, in_channels: 96, out_channels: 24, height: 56, width: 56, kernel: 1}
  - {name: block3.expand, in_channels: 24, out_channels: 144, height: 56, width: 56, kernel: 1, count: 2}
  - {name: block3.depthwise, in_channels: 144, out_channels: 144, height: 56, width: 56, kernel: 3, padding: 1, groups: 144}
  - {name: block3.project, in_channels: 144, out_channels: 24, height: 56, width: 56, kernel: 1}
  - {name: block4.depthwise, in_channels: 144, out_channels: 144, height: 56, width: 56, kernel: 3, stride: 2, padding: 1, groups: 144}
  - {name: block4.project, in_channels: 144, out_channels: 32, height: 28, width: 28, kernel: 1}
  - {name: block5.expand, in_channels: 32, out_channels: 192, height: 28, width: 28, kernel: 1, count: 3}
  - {name: block5.depthwise, in_channels: 192, out_channels: 192, height: 28, width: 28, kernel: 3, padding: 1, groups: 192, count: 2}
  - {name: block5.project, in_channels: 192, out_channels: 32, height: 28, width: 28, kernel: 1, count: 2}
  - {name: block7.depthwise, in_channels: 192, out_channels: 192, height: 28, width: 28, kernel: 3, stride: 2, padding: 1, groups: 192}
  - {name: block7.project, in_channels: 192, out_channels: 64, height: 14, width: 14, kernel: 1}
  - {name: block8.expand, in_channels: 64, out_channels: 384, height: 14, width: 14, kernel: 1, count: 4}
  - {name: block8.depthwise, in_channels: 384, out_channels: 384, height: 14, width: 14, kernel: 3, padding: 1, groups: 384, count: 4}
  - {name: block8.project, in_channels: 384, out_channels: 64, height: 14, width: 14, kernel: 1, count: 3}
  - {name: block11.project, in_channels: 384, out_channels: 96, height: 14, width: 14, kernel: 1}
  - {name: block12.expand, in_channels: 96, out_channels: 576, height: 14, width: 14, kernel: 1, count: 3}
  - {name: block12.depthwise, in_channels: 576, out_channels: 576, height: 14, width: 14, kernel: 3, padding: 1, groups: 576, count: 2}
  - {name: block12.project, in_channels: 576, out_channels: 96, height: 14, width: 14, kernel: 1, count: 2}
  - {name: block14.depthwise, in_channels: 576, out_channels: 576, height: 14, width: 14, kernel: 3, stride: 2, padding: 1, groups: 576}
  - {name: block14.project, in_channels: 576, out_channels: 160, height: 7, width: 7, kernel: 1}
  - {name: block15.expand, in_channels: 160, out_channels: 960, height: 7, width: 7, kernel: 1, count: 3}
  - {name: block15.depthwise, in_channels: 960, out_channels: 960, height: 7, width: 7, kernel: 3, padding: 1, groups: 960, count: 3}
  - {name: block15.project, in_channels: 960, out_channels: 160, height: 7, width: 7, kernel: 1, count: 2}
  - {name: block17.project, in_channels: 960, out_channels: 320, height: 7, width: 7, kernel: 1}
  - {name: head, in_channels: 320, out_channels: 1280, height: 7, width: 7, kernel: 1}
