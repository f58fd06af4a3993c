# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
matrix_direct:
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
    unroll: [1, 2, 4]
    split_k: [1, 2, 3, 4, 6, 8, 12, 16]
    block_width: [8, 16, 32, 64, 128]
  starts:
    - {instruction: 2, mma_n: 256, block_width: 64, warpgroups_m: 2, stages: 4}
    - {instruction: 2, mma_n: 160, block_width: 32, warpgroups_n: 3, unroll: 2, stages: 4}
    - {instruction: 2, mma_n: 128, block_width: 32, warpgroups_m: 2, stages: 4}
    - {instruction: 2, mma_n: 192, block_width: 32, warpgroups_n: 2, stages: 4}
    - {instruction: 2, mma_n: 64, block_width: 32, unroll: 4, stages: 4}
    - {instruction: 2, mma_n: 160, block_width: 32, warpgroups_n: 3, stages: 4}
    - {instruction: 2, mma_n: 128, block_width: 32, stages: 4, resident_groups: 2}
    - {instruction: 2, mma_n: 128, block_width: 16, stages: 4, split_k: 8}
    - {instruction: 2, mma_n: 64, block_width: 8, warpgroups_n: 2, stages: 4, split_k: 16}
    - {instruction: 2, mma_n: 128, block_width: 32, warpgroups_n: 2, stages: 4, producers: 2}
    - {instruction: 1, mma_n: 128, block_width: 32, stages: 4, resident_groups: 2}
  starts_on:
    mma_sync:
      - {instruction: 1, producers: 0, mma_n: 224, block_width: 32, resident_groups: 3}
      - {instruction: 1, producers: 0, mma_n: 128, block_width: 16, resident_groups: 2}
      - {instruction: 1, producers: 0, mma_n: 128, block_width: 16, resident_groups: 3}
      - {instruction: 1, producers: 0, mma_n: 256, block_width: 64, resident_groups: 2}
      - {instruction: 1, producers: 0, mma_n: 128, repeats_m: 2, block_width: 32, resident_groups: 2}
      - {instruction: 1, producers: 0, mma_n: 64, block_width: 16, resident_groups: 3}
    amd:
      - {instruction: 3, producers: 0, mma_n: 128, block_width: 32}
      - {instruction: 3, producers: 0, mma_n: 64, block_width: 16}
    intel:
      - {instruction: 3, producers: 0, mma_n: 64, block_width: 16}
      - {instruction: 3, producers: 0, mma_n: 96, block_width: 16}
