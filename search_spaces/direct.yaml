# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
# Each list of starts ends with a configuration that is valid for every problem on every device.
direct:
  values:
    strided_filters: [false, true]
    strided_pixels: [false, true]
    unroll: [1, 2, 3, 4, 8]
  desktop:
    values:
      tile_filters: [1, 4, 8, 16, 32, 64, 128]
      tile_height: [1, 2, 4, 8, 16]
      tile_width: [1, 4, 8, 16, 28, 32, 56, 64, 112, 128]
      work_filters: [1, 4, 8, 16, 32]
      work_height: [1, 2, 4]
      work_width: [1, 2, 4, 7, 8]
      vector: [1, 2, 4]
      stage: [false, true]
    starts:
      - {tile_filters: 32, tile_height: 4, tile_width: 32, work_filters: 8, work_width: 4, vector: 4, stage: true}
      - {tile_filters: 64, tile_height: 4, tile_width: 32, work_filters: 16, work_width: 4, vector: 4, unroll: 3, stage: true}
      - {tile_filters: 64, tile_height: 8, tile_width: 16, work_filters: 16, work_width: 4, vector: 4, unroll: 3, stage: true}
      - {tile_filters: 32, tile_height: 8, tile_width: 16, work_filters: 16, work_width: 2, vector: 4, unroll: 3}
      # For few filters.
      - {tile_filters: 4, tile_height: 8, tile_width: 64, work_filters: 4, work_width: 4, vector: 4, unroll: 2, stage: true}
      - {tile_filters: 1, tile_height: 1, tile_width: 128, work_filters: 1, vector: 1, unroll: 4}
      - {}
    starts_on:
      intel:
        - {tile_filters: 32, tile_height: 4, tile_width: 32, work_filters: 8, work_width: 2, vector: 4, stage: true}
        - {tile_filters: 32, tile_height: 8, tile_width: 16, work_filters: 16, work_width: 2, vector: 4, unroll: 3}
        - {}
  mobile:
    values:
      tile_filters: [1, 4, 8, 16, 32]
      tile_height: [1, 2, 4, 8]
      tile_width: [1, 4, 8, 16, 32]
      work_filters: [1, 4, 8]
      work_height: [1, 2]
      work_width: [1, 2, 4]
      vector: [1, 4]
      stage: [false]
    starts:
      - {tile_filters: 16, tile_height: 4, tile_width: 8, work_filters: 4, work_width: 2, vector: 4}
      - {}
  cpu:
    values:
      tile_filters: [1, 8, 16, 32, 64]
      tile_height: [1, 2, 4, 8]
      tile_width: [1, 4, 8, 12, 16, 24, 28, 32]
      work_filters: [1, 8, 16, 32, 64]
      work_height: [1, 2]
      work_width: [1, 2, 4, 6, 7]
      vector: [1, 8, 16]
      stage: [false, true]
    starts:
      - {tile_filters: 16, tile_height: 4, tile_width: 16, work_filters: 16, work_width: 4, vector: 8}
      - {tile_filters: 16, tile_height: 2, tile_width: 28, work_filters: 16, work_width: 4, vector: 8, unroll: 3}
      - {}
