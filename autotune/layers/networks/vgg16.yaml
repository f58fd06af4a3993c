# VGG-16 (configuration D) on 224×224 images.
name: vgg16
defaults: {batch: 1, kernel: 3, padding: 1}
layers:
  - {name: conv1_1, in_channels: 3, out_channels: 64, height: 224, width: 224}
  - {name: conv1_2, in_channels: 64, out_channels: 64, height: 224, width: 224}
  - {name: conv2_1, in_channels: 64, out_channels: 128, height: 112, width: 112}
  - {name: conv2_2, in_channels: 128, out_channels: 128, height: 112, width: 112}
  - {name: conv3_1, in_channels: 128, out_channels: 256, height: 56, width: 56}
  - {name: conv3_2, in_channels: 256, out_channels: 256, height: 56, width: 56}
  - {name: conv3_3, in_channels: 256, out_channels: 256, height: 56, width: 56}
  - {name: conv4_1, in_channels: 256, out_channels: 512, height: 28, width: 28}
  - {name: conv4_2, in_channels: 512, out_channels: 512, height: 28, width: 28}
  - {name: conv4_3, in_channels: 512, out_channels: 512, height: 28, width: 28}
  - {name: conv5_1, in_channels: 512, out_channels: 512, height: 14, width: 14}
  - {name: conv5_2, in_channels: 512, out_channels: 512, height: 14, width: 14}
  - {name: conv5_3, in_channels: 512, out_channels: 512, height: 14, width: 14}
