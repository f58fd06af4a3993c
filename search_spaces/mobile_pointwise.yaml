# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
mobile_pointwise:
  values:
    items_pixels: [4, 8, 16, 32, 64, 128]
    items_filters: [1, 2, 4, 8, 16]
    image_input: [false, true]
    image_weights: [false, true]
    repack: [false, true]
    half_run: [0, 8, 16, 32, 64]
    work_quads: [1, 2, 4]
    work_pixels: [1, 2, 4, 8]
    strided_pixels: [false, true]
  starts:
    - {work_quads: 2, work_pixels: 4, strided_pixels: true, items_pixels: 32, items_filters: 2}
    - {work_quads: 2, work_pixels: 4, strided_pixels: true, items_pixels: 32, items_filters: 2, half_run: 32}
    - {work_quads: 2, work_pixels: 2, items_pixels: 16, items_filters: 4, repack: true, image_input: true, image_weights: true}
    - {work_pixels: 4, items_pixels: 16, items_filters: 4}
