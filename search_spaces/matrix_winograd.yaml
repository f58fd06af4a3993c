# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
matrix_winograd:
  values:
    instruction: [0, 1, 2]
    precise: [false, true]
    mma_n: [16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256]
    repeats_m: [1, 2]
    warpgroups_m: [1, 2, 3, 4]
    warpgroups_n: [1, 2, 3]
    stages: [2, 3, 4, 6, 8]
    producers: [0, 1, 2]
    resident_groups: [1, 2, 3]
    unroll: [1, 2, 4, 8]
    tile_height: [1, 2, 3, 4, 5, 6, 7]
    tile_width: [1, 2, 3, 4, 5, 6, 7]
    input_items: [64, 128, 256]
    output_items: [64, 128, 256]
    strips: [8, 32, 64, 128]
    exchange: [false, true]
  starts:
    - {instruction: 2, tile_height: 7, tile_width: 5, mma_n: 128, warpgroups_m: 2, unroll: 4, stages: 4, producers: 2, strips: 128, exchange: true}
    - {instruction: 2, tile_height: 7, tile_width: 4, mma_n: 128, warpgroups_m: 2, unroll: 4, stages: 4, producers: 2, strips: 128}
    - {instruction: 2, precise: true, tile_height: 7, tile_width: 7, mma_n: 128, warpgroups_m: 2, unroll: 4, stages: 4, producers: 2, strips: 128, exchange: true}
    - {instruction: 2, precise: true, tile_height: 7, tile_width: 7, mma_n: 128, repeats_m: 2, warpgroups_m: 2, unroll: 2, stages: 4, producers: 2, strips: 128, exchange: true}
    - {instruction: 2, tile_height: 4, tile_width: 4, mma_n: 64, warpgroups_m: 2, unroll: 4, stages: 4, strips: 128}
    - {instruction: 1, tile_height: 7, tile_width: 4, mma_n: 64, unroll: 2, stages: 4, resident_groups: 2, strips: 128}
  starts_on:
    mma_sync:
      - {instruction: 1, producers: 0, tile_height: 7, tile_width: 4, mma_n: 128, repeats_m: 2, stages: 4, resident_groups: 2, strips: 128}
      - {instruction: 1, producers: 0, tile_height: 7, tile_width: 4, mma_n: 64, repeats_m: 2, unroll: 2, stages: 4, resident_groups: 2, strips: 128}
      - {instruction: 1, producers: 0, tile_height: 4, tile_width: 4, mma_n: 128, repeats_m: 2, stages: 4, resident_groups: 2, strips: 128}
      - {instruction: 1, producers: 0, tile_height: 7, tile_width: 5, mma_n: 64, repeats_m: 2, stages: 4, resident_groups: 3, strips: 128, exchange: true}
      - {instruction: 1, tile_height: 7, tile_width: 4, mma_n: 64, unroll: 2, stages: 4, resident_groups: 2, strips: 128}
