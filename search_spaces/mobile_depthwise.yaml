# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
mobile_depthwise:
  values:
    items_pixels: [4, 8, 16, 32, 64, 128]
    items_filters: [1, 2, 4, 8, 16]
    image_input: [false, true]
    image_weights: [false, true]
    repack: [false, true]
    half_run: [0, 3, 9, 25]
    work_height: [1, 2, 4]
    work_width: [1, 2, 4]
    unroll_rows: [false, true]
    unroll_columns: [false, true]
  starts:
    - {work_height: 2, work_width: 2, unroll_rows: true, unroll_columns: true, items_pixels: 64}
    - {work_height: 2, work_width: 2, unroll_rows: true, unroll_columns: true, items_pixels: 64, half_run: 9}
    - {work_height: 4, unroll_rows: true, items_pixels: 32, items_filters: 2}
    - {work_width: 4, unroll_columns: true, items_pixels: 32, items_filters: 2, repack: true, image_input: true}
    - {items_pixels: 16}
  desktop:
    # Few work-items along the pixels and many along the filters make a warp's loads contiguous in NHWC.
    values:
      items_pixels: [1, 2, 4, 8, 16, 64]
      items_filters: [1, 4, 8, 12, 16, 24, 32, 48, 64]
      image_input: false
      image_weights: false
      repack: false
      work_height: [1, 2, 4, 7]
      work_width: [1, 2, 4, 7, 8]
    starts:
      - {work_height: 2, work_width: 2, unroll_rows: true, unroll_columns: true, items_pixels: 4, items_filters: 8}
      - {work_height: 2, work_width: 4, unroll_rows: true, unroll_columns: true, items_pixels: 4, items_filters: 24}
      - {work_height: 7, work_width: 2, unroll_rows: true, unroll_columns: true, items_pixels: 2, items_filters: 16}
      - {work_height: 4, work_width: 4, unroll_rows: true, unroll_columns: true, items_pixels: 4, items_filters: 8}
      - {work_width: 7, unroll_columns: true, items_pixels: 2, items_filters: 32}
      - {work_height: 2, work_width: 2, unroll_rows: true, unroll_columns: true, items_pixels: 64}
