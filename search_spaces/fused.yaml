# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
fused:
  values:
    tile_height: [1, 2, 3, 4, 6]
    tile_width: [1, 2, 3, 4, 6]
    buffers: [1, 2]
  desktop:
    values:
      tile_filters: [16, 32, 48, 64, 128]
      tile_pixels: [8, 16, 32, 64]
      work_filters: [4, 8, 16]
      work_pixels: [4, 8, 16]
      work_positions: [1, 2, 3, 4]
      unroll: [2, 4, 8, 16]
      inner_unroll: [0, 1, 2, 4]
      registers: [0, 128, 168]
    starts:
      - {tile_height: 4, tile_width: 2, tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 16, unroll: 8}
      - {tile_filters: 64, tile_pixels: 32, work_filters: 16, work_pixels: 8, unroll: 8}
      - {tile_filters: 32, tile_pixels: 32, work_filters: 8, work_pixels: 8, unroll: 8, registers: 128}
      - {tile_height: 4, tile_width: 4, tile_filters: 32, tile_pixels: 16, work_filters: 8, work_pixels: 8, unroll: 4}
    starts_on:
      amd:
        - {tile_filters: 32, tile_pixels: 32, work_filters: 8, work_pixels: 8, unroll: 8, inner_unroll: 2}
        - {tile_height: 4, tile_width: 2, tile_filters: 32, tile_pixels: 16, work_filters: 8, work_pixels: 8, unroll: 8, inner_unroll: 2}
      intel:
        - {tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 8, unroll: 8}
        - {tile_filters: 32, tile_pixels: 16, work_filters: 4, work_pixels: 4, unroll: 8}
      mma_sync:
        - {tile_height: 4, tile_width: 2, tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 16, unroll: 8}
        - {tile_filters: 64, tile_pixels: 32, work_filters: 16, work_pixels: 8, unroll: 8}
        - {tile_height: 4, tile_width: 4, tile_filters: 32, tile_pixels: 16, work_filters: 8, work_pixels: 8, unroll: 4}
  mobile:
    values:
      tile_filters: [16, 32]
      tile_pixels: [8, 16]
      work_filters: [4, 8]
      work_pixels: [4, 8]
      work_positions: [1, 2]
      unroll: [2, 4, 8]
    starts:
      - {tile_filters: 16, tile_pixels: 16, work_filters: 8, work_pixels: 4, unroll: 4}
  cpu:
    values:
      tile_filters: [16, 32, 64]
      tile_pixels: [16, 32]
      work_filters: [4, 8]
      work_pixels: [8, 16]
      vector: [8, 16]
      unroll: [8, 16, 32]
    starts:
      - {tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 16, work_filters: 4, work_pixels: 16, vector: 8, unroll: 16}
