# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
depthwise:
  values:
    work_filters: [1, 2, 3, 4, 8]
    work_height: [1, 2, 3, 4, 7, 8, 14]
    work_width: [1, 2, 4, 7, 8, 14]
    vector: [1, 2, 4]
    unroll_rows: [false, true]
    items: [32, 64, 128, 256]
    stage: [false, true]
  starts:
    - {work_height: 2, work_width: 2, vector: 2, items: 128}
    - {work_height: 4, work_width: 4, items: 128}
    - {work_height: 7, work_width: 1, vector: 1, items: 128}
    - {work_height: 7, work_width: 2, vector: 2, items: 128}
    - {work_filters: 4, work_height: 2, work_width: 2, vector: 2, items: 128}
    - {work_height: 2, work_width: 7, vector: 1, items: 128, stage: true}
  cpu:
    values:
      stage: [false]
      work_width: [1, 2, 4, 7, 8, 16]
    starts:
      - {work_height: 2, work_width: 8, items: 128}
      - {work_height: 4, work_width: 1, vector: 1, items: 128}
