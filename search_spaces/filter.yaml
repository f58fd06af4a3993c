# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
filter:
  values:
    work_filters: [1, 2, 3, 4, 8, 16]
    work_height: [1, 2, 4, 6, 8, 12, 16]
    work_width: [1, 2, 4, 8]
    vector: [1, 2, 4]
    unroll_rows: [false, true]
    items_y: [1, 2, 4, 8, 16]
    items_x: [8, 16, 32, 64, 128, 256]
    image_loads: [false, true]
    constant_weights: [false, true]
  starts:
    - {work_height: 8, work_width: 4, items_y: 1, items_x: 128}
    - {work_height: 8, work_width: 8, items_y: 4, items_x: 32}
    - {work_height: 16, work_width: 4, items_y: 2, items_x: 64}
    - {work_height: 4, work_width: 4, items_y: 4}
    - {work_filters: 16, work_width: 4, items_y: 16, items_x: 8, constant_weights: true}
    - {work_height: 2, work_width: 4, items_y: 4, unroll_rows: false}
  starts_on:
    intel:
      - {work_height: 4, work_width: 4, items_y: 4}
      - {work_height: 8, work_width: 4, items_y: 1, items_x: 128}
      - {work_filters: 16, work_width: 4, items_y: 16, items_x: 8, constant_weights: true}
      - {work_height: 2, work_width: 4, items_y: 4, unroll_rows: false}
  cpu:
    values:
      work_width: [1, 4, 8, 16]
    starts:
      - {work_height: 2, work_width: 8, items_y: 2, items_x: 64}
      - {work_height: 4, work_width: 1, vector: 1, items_y: 1, items_x: 256}
      - {work_height: 1, work_width: 8, items_y: 4, items_x: 64, unroll_rows: false}
