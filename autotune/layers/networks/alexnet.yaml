# AlexNet in its single-GPU form, on 224×224 images.
name: alexnet
defaults: {batch: 1}
layers:
  - {name: conv1, in_channels: 3, out_channels: 64, height: 224, width: 224, kernel: 11, stride: 4, padding: 2}
  - {name: conv2, in_channels: 64, out_channels: 192, height: 27, width: 27, kernel: 5, padding: 2}
  - {name: conv3, in_channels: 192, out_channels: 384, height: 13, width: 13, kernel: 3, padding: 1}
  - {name: conv4, in_channels: 384, out_channels: 256, height: 13, width: 13, kernel: 3, padding: 1}
  - {name: conv5, in_channels: 256, out_channels: 256, height: 13, width: 13, kernel: 3, padding: 1}
