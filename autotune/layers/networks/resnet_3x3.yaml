# The 3×3 layers of ResNet's four stages.
name: resnet_3x3
defaults: {batch: 1, kernel: 3, padding: 1}
layers:
  - {name: conv2, in_channels: 64, out_channels: 64, height: 56, width: 56}
  - {name: conv3, in_channels: 128, out_channels: 128, height: 28, width: 28}
  - {name: conv4, in_channels: 256, out_channels: 256, height: 14, width: 14}
  - {name: conv5, in_channels: 512, out_channels: 512, height: 7, width: 7}
