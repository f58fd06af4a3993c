# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
filter2d:
  values:
    vector: [1, 2, 4, 8, 16]
    work_vectors: [1, 2]
    work_height: [8, 16, 24, 32, 40, 48, 56, 64, 96, 112, 128]
    items: [16, 32, 64, 128, 256]
    unroll: [false, true]
    aligned: [false, true]
    rows_ahead: [0, 1, 2, 3, 4, 6]
    prefetch_rows: [0, 2, 4, 8]
    ptx: [false, true]
    registers: [0, 128, 168]
  starts:
    # For 8-bit images. Short strips suit small kernels, and tall ones spread the cost of their first rows.
    - {vector: 8, aligned: true, ptx: true, work_height: 24, items: 128, rows_ahead: 2, prefetch_rows: 4}
    - {vector: 16, aligned: true, ptx: true, work_height: 64, items: 128, rows_ahead: 2, prefetch_rows: 4, registers: 168}
    - {vector: 16, aligned: true, ptx: true, work_height: 112, items: 128, rows_ahead: 2, prefetch_rows: 4, registers: 168}
    - {vector: 8, work_vectors: 2, aligned: true, ptx: true, work_height: 128, items: 128, rows_ahead: 2, prefetch_rows: 4, registers: 168}
    - {vector: 4, work_vectors: 2, aligned: true, ptx: true, work_height: 96, items: 128, rows_ahead: 3, prefetch_rows: 4}
    # For any image.
    - {vector: 4, work_height: 32, items: 128, aligned: true}
    - {vector: 8, work_height: 32, items: 128, aligned: true}
    - {vector: 4, work_height: 128, items: 64, unroll: false}
  # These GPUs have too few registers for wide strips.
  starts_on:
    intel:
      - {vector: 4, work_height: 32, items: 128, aligned: true}
      - {vector: 4, work_height: 128, items: 64, unroll: false}
  mobile:
    starts:
      - {vector: 4, work_height: 32, items: 128, aligned: true}
      - {vector: 8, work_height: 32, items: 128, aligned: true}
      - {vector: 4, work_height: 128, items: 64, unroll: false}
  cpu:
    values:
      vector: [8, 16]
      work_vectors: [1, 2, 3, 4]
      work_height: [16, 32, 64, 128, 256]
      items: [1, 4, 16]
      rows_ahead: 0
      prefetch_rows: 0
      ptx: false
      registers: 0
    starts:
      - {vector: 16, work_vectors: 2, work_height: 64, items: 16}
      - {vector: 16, work_vectors: 4, work_height: 256, items: 4, unroll: false}
