# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
matrix_warp:
  values:
    precise: [false, true]
    work_pixels: [2, 4, 8]
    work_blocks: [1, 2, 3, 4, 6, 8, 12]
    vector: [1, 2, 4]
    warps_m: [1, 2, 3, 4, 6, 8]
    warps_n: [1, 2, 3, 4, 6]
    sliced_k: [1, 2, 3, 4, 6, 8]
    unroll: [1, 2, 3]
  starts:
    - {work_pixels: 4, work_blocks: 6, warps_m: 2, warps_n: 2}
    - {work_pixels: 2, work_blocks: 6, warps_m: 3, sliced_k: 4}
    - {work_pixels: 4, work_blocks: 4, sliced_k: 4}
    - {work_pixels: 2, work_blocks: 4, sliced_k: 8}
    - {work_pixels: 8, work_blocks: 2, warps_m: 2}
