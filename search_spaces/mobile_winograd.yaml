# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
mobile_winograd:
  values:
    items_pixels: [4, 8, 16, 32, 64, 128]
    items_filters: [1, 2, 4, 8, 16]
    image_input: [false, true]
    image_weights: [false, true]
    half_run: [0]
    tile_height: [1, 2, 3, 4]
    tile_width: [1, 2, 3, 4]
    work_quads: [1, 2, 4]
    work_pixels: [1, 2, 4, 8]
    strided_pixels: [false, true]
    transform_items: [16, 32, 64, 128]
  starts:
    - {work_quads: 2, work_pixels: 4, strided_pixels: true, items_pixels: 32, items_filters: 2, transform_items: 32}
    - {tile_height: 4, tile_width: 4, work_quads: 2, work_pixels: 4, strided_pixels: true, items_pixels: 32, items_filters: 4, transform_items: 32}
    - {tile_height: 4, tile_width: 4, work_quads: 2, work_pixels: 2, items_pixels: 16, items_filters: 4, image_input: true, image_weights: true}
