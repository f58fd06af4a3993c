# ResNet-18 on 224×224 images. Equal layers stand once, with a count.
name: resnet18
defaults: {batch: 1}
layers:
  - {name: conv1, in_channels: 3, out_channels: 64, height: 224, width: 224, kernel: 7, stride: 2, padding: 3}
  - {name: layer1.0.conv1, in_channels: 64, out_channels: 64, height: 56, width: 56, kernel: 3, padding: 1, count: 4}
  - {name: layer2.0.conv1, in_channels: 64, out_channels: 128, height: 56, width: 56, kernel: 3, stride: 2, padding: 1}
  - {name: layer2.0.conv2, in_channels: 128, out_channels: 128, height: 28, width: 28, kernel: 3, padding: 1, count: 3}
  - {name: layer2.0.downsample, in_channels: 64, out_channels: 128, height: 56, width: 56, kernel: 1, stride: 2}
  - {name: layer3.0.conv1, in_channels: 128, out_channels: 256, height: 28, width: 28, kernel: 3, stride: 2, padding: 1}
  - {name: layer3.0.conv2, in_channels: 256, out_channels: 256, height: 14, width: 14, kernel: 3, padding: 1, count: 3}
  - {name: layer3.0.downsample, in_channels: 128, out_channels: 256, height: 28, width: 28, kernel: 1, stride: 2}
  - {name: layer4.0.conv1, in_channels: 256, out_channels: 512, height: 14, width: 14, kernel: 3, stride: 2, padding: 1}
  - {name: layer4.0.conv2, in_channels: 512, out_channels: 512, height: 7, width: 7, kernel: 3, padding: 1, count: 3}
  - {name: layer4.0.downsample, in_channels: 256, out_channels: 512, height: 14, width: 14, kernel: 1, stride: 2}
