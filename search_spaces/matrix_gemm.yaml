# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
matrix_gemm:
  values:
    instruction: [0, 1, 2, 3]
    precise: [false, true]
    mma_n: [16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256]
    repeats_m: [1, 2]
    warpgroups_m: [1, 2, 3, 4]
    warpgroups_n: [1, 2, 3]
    stages: [2, 3, 4, 6, 8]
    producers: [0, 1, 2, 3]
    resident_groups: [1, 2, 3]
    unroll: [1, 2, 4, 8]
    split_k: [1, 2, 3, 4, 6, 8, 12, 16]
  starts:
    - {instruction: 2, mma_n: 128, warpgroups_m: 2, unroll: 4, stages: 6}
    - {instruction: 2, mma_n: 128, repeats_m: 2, warpgroups_m: 2, unroll: 4, stages: 6}
    - {instruction: 2, mma_n: 96, warpgroups_m: 2, unroll: 4, stages: 6, producers: 2}
    - {instruction: 2, mma_n: 128, unroll: 4, stages: 6, resident_groups: 2}
    - {instruction: 2, mma_n: 256, warpgroups_m: 2, unroll: 4, stages: 6}
    - {instruction: 2, mma_n: 128, unroll: 2, stages: 6, resident_groups: 2}
    - {instruction: 2, mma_n: 128, unroll: 4, stages: 6, producers: 2}
    - {instruction: 2, mma_n: 96, warpgroups_m: 4, unroll: 4, stages: 6}
    - {instruction: 2, mma_n: 64, unroll: 8, stages: 6}
    - {instruction: 2, mma_n: 64, unroll: 4, stages: 6, split_k: 4}
    - {instruction: 2, mma_n: 128, warpgroups_m: 2, unroll: 4, stages: 6, split_k: 8}
    - {instruction: 2, mma_n: 128, unroll: 4, stages: 6, producers: 2, split_k: 16}
    - {instruction: 1, mma_n: 64, repeats_m: 2, unroll: 2, stages: 6, resident_groups: 2}
  starts_on:
    mma_sync:
      - {instruction: 1, producers: 0, mma_n: 112, repeats_m: 2, unroll: 2, stages: 4, resident_groups: 2}
      - {instruction: 1, producers: 0, mma_n: 128, unroll: 2, stages: 3, resident_groups: 3}
      - {instruction: 1, producers: 0, mma_n: 96, repeats_m: 2, unroll: 2, stages: 4, resident_groups: 3}
      - {instruction: 1, producers: 0, mma_n: 224, unroll: 2, stages: 4, resident_groups: 2}
      - {instruction: 1, producers: 0, mma_n: 64, unroll: 2, stages: 4, resident_groups: 3, split_k: 4}
      - {instruction: 1, mma_n: 128, unroll: 2, stages: 6, resident_groups: 2}
    amd:
      - {instruction: 3, producers: 0, mma_n: 128, repeats_m: 2, unroll: 2}
      - {instruction: 3, producers: 0, mma_n: 128, unroll: 2}
      - {instruction: 3, producers: 0, mma_n: 64, unroll: 2, split_k: 4}
    intel:
      - {instruction: 3, producers: 0, mma_n: 64, stages: 3}
      - {instruction: 3, producers: 0, mma_n: 128}
      - {instruction: 3, producers: 0, mma_n: 32, unroll: 2, split_k: 4}
