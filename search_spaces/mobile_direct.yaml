# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
# The last start is valid for every problem on every device.
mobile_direct:
  values:
    items_pixels: [4, 8, 16, 32, 64, 128]
    items_filters: [1, 2, 4, 8, 16]
    image_input: [false, true]
    image_weights: [false, true]
    repack: [false, true]
    half_run: [0, 8, 12, 24, 36, 72]
    split_k: [1, 2, 4, 8, 16, 32]
    work_quads: [1, 2, 4]
    work_height: [1, 2, 4, 7]
    work_width: [1, 2, 4]
    unroll_rows: [false, true]
    unroll_columns: [false, true]
  starts:
    - {work_quads: 2, work_height: 2, work_width: 2, unroll_columns: true, items_pixels: 32, items_filters: 2}
    - {work_quads: 2, work_height: 2, work_width: 2, unroll_columns: true, items_pixels: 32, items_filters: 2, split_k: 8}
    - {work_quads: 2, work_height: 7, unroll_rows: true, items_pixels: 32, items_filters: 2, repack: true, split_k: 16}
    - {work_quads: 2, work_height: 2, work_width: 2, unroll_columns: true, items_pixels: 32, items_filters: 2, half_run: 24}
    - {work_quads: 2, work_height: 4, unroll_rows: true, items_pixels: 32, items_filters: 4, repack: true, split_k: 4}
    - {work_quads: 2, work_height: 2, work_width: 2, unroll_columns: true, items_pixels: 32, items_filters: 2, split_k: 32}
    - {work_quads: 2, work_height: 2, work_width: 2, items_pixels: 32, items_filters: 2, repack: true, image_input: true, image_weights: true}
    - {}
