# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
gemm:
  desktop:
    values:
      tile_filters: [16, 24, 32, 48, 64, 96, 128, 160, 192, 256]
      tile_pixels: [16, 32, 64, 96, 128, 192, 256]
      work_filters: [2, 4, 6, 8, 12, 16]
      work_pixels: [2, 4, 8, 12, 16]
      vector: [2, 4]
      unroll: [4, 8, 16, 32]
      prefetch_early: [false, true]
      inner_unroll: [0, 1, 2, 4]
      registers: [0, 96, 128, 168]
    starts:
      - {tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}
      - {tile_filters: 64, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 16, prefetch_early: false}
      - {tile_filters: 128, tile_pixels: 64, work_filters: 8, work_pixels: 8, unroll: 16, prefetch_early: false}
      - {tile_filters: 32, tile_pixels: 128, work_filters: 8, work_pixels: 4, unroll: 8}
      - {tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 16}
      - {tile_filters: 128, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 8, registers: 128}
    starts_on:
      amd:
        - {tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16, inner_unroll: 4}
        - {tile_filters: 128, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 8}
        - {tile_filters: 64, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 16, inner_unroll: 4}
        - {tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 16}
      intel:
        - {tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}
        - {tile_filters: 128, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 8}
        - {tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 16}
  mobile:
    values:
      tile_filters: [16, 32, 64]
      tile_pixels: [16, 32, 64]
      work_filters: [4, 8]
      work_pixels: [2, 4, 8]
      vector: [2, 4]
      unroll: [4, 8, 16]
    starts:
      - {tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 8}
  cpu:
    values:
      tile_filters: [16, 32, 48, 64, 96, 128]
      tile_pixels: [16, 32, 48, 64, 96]
      work_filters: [4, 6, 8]
      work_pixels: [8, 16, 24, 32]
      vector: [8, 16]
      unroll: [8, 16, 32, 64]
    starts:
      - {tile_filters: 64, tile_pixels: 64, work_filters: 4, work_pixels: 16, vector: 8, unroll: 32}
      - {tile_filters: 128, tile_pixels: 48, work_filters: 4, work_pixels: 24, vector: 8, unroll: 64}
