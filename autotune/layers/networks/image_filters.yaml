# Small filters over one large single-channel image.
name: image_filters
defaults: {in_channels: 1, out_channels: 1, height: 9216, width: 9216, padding: same}
layers:
  - {name: filter2x2, kernel: 2}
  - {name: filter3x3, kernel: 3}
  - {name: filter4x4, kernel: 4}
  - {name: filter5x5, kernel: 5}
  - {name: filter6x6, kernel: 6}
  - {name: filter7x7, kernel: 7}
