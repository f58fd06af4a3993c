# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
matrix_skinny:
  values:
    work_height: [1, 2, 4, 8, 12, 16]
    work_blocks: [1, 2, 3, 4, 6]
    warps_m: [1, 2, 4, 8]
    warps_n: [1, 2, 4, 8, 12]
    block_width: [8, 16, 32, 64]
    unroll: [1, 2, 4, 8, 16]
  starts:
    - {work_height: 8, warps_n: 8, unroll: 2}
    - {work_height: 4, work_blocks: 2, warps_m: 2, warps_n: 4, unroll: 2}
    - {work_height: 4, warps_m: 4, warps_n: 1, unroll: 2}
    - {work_height: 2, work_blocks: 4, warps_m: 4, warps_n: 2}
    - {work_height: 16, warps_n: 4, unroll: 1}
    - {work_height: 2, work_blocks: 2, warps_n: 4, unroll: 8}
    - {work_height: 1, warps_n: 4, unroll: 16}
