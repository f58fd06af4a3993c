# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
winograd:
  values:
    tile_height: [1, 2, 3, 4, 5, 6, 7]
    tile_width: [1, 2, 3, 4, 5, 6, 7]
    reuse: [1, 2, 4]
  desktop:
    values:
      tile_filters: [16, 32, 64, 128, 256]
      tile_pixels: [8, 16, 32, 48, 64, 96, 128, 192, 256]
      work_filters: [4, 8, 16]
      work_pixels: [4, 8, 12, 16]
      unroll: [4, 8, 16, 32]
      prefetch_early: [false, true]
      inner_unroll: [0, 1, 2, 4]
      registers: [0, 96, 128, 168]
      sliced_k: [1, 2, 4, 8]
      input_items: [32, 64, 128, 256]
      output_items: [32, 64, 128, 256]
      strips: [8, 16, 32, 64, 128, 256]
      exchange: [false, true]
    starts:
      - {tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}
      - {tile_height: 7, tile_width: 4, tile_filters: 64, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 16, prefetch_early: false, strips: 128}
      - {tile_height: 7, tile_width: 6, tile_filters: 64, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 16, prefetch_early: false, strips: 128, input_items: 256, output_items: 256, exchange: true}
      - {tile_height: 7, tile_width: 7, tile_filters: 64, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 16, prefetch_early: false, strips: 128, exchange: true}
      - {tile_height: 7, tile_width: 4, tile_filters: 128, tile_pixels: 128, work_filters: 16, work_pixels: 8, unroll: 16, strips: 128}
      - {tile_height: 5, tile_width: 5, tile_filters: 64, tile_pixels: 96, work_filters: 8, work_pixels: 8, unroll: 16, prefetch_early: false, exchange: true}
      - {tile_height: 4, tile_width: 7, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 8, unroll: 16, prefetch_early: false, exchange: true}
      - {tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 16, work_filters: 4, work_pixels: 4, unroll: 16, sliced_k: 2, strips: 16, input_items: 64, output_items: 64}
    starts_on:
      amd:
        - {tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16, inner_unroll: 4}
        - {tile_height: 7, tile_width: 4, tile_filters: 64, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 16, inner_unroll: 4, strips: 128}
        - {tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 16, work_filters: 4, work_pixels: 4, unroll: 16, sliced_k: 2, strips: 16, input_items: 64, output_items: 64}
      intel:
        - {tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}
        - {tile_height: 7, tile_width: 4, tile_filters: 128, tile_pixels: 128, work_filters: 8, work_pixels: 8, unroll: 8, inner_unroll: 2, strips: 128}
        - {tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 16, work_filters: 4, work_pixels: 4, unroll: 16, sliced_k: 2, strips: 16, input_items: 64, output_items: 64}
  mobile:
    values:
      tile_filters: [16, 32, 64]
      tile_pixels: [16, 32, 64]
      work_filters: [4, 8]
      work_pixels: [4, 8]
      unroll: [2, 4, 8]
      stage: [false, true]
      input_items: [32, 64, 128]
      output_items: [32, 64, 128]
      strips: [8, 16, 32]
    starts:
      - {tile_height: 4, tile_width: 4, unroll: 4, stage: false, input_items: 64, output_items: 64}
  cpu:
    values:
      tile_filters: [24, 32, 48, 64, 96, 128]
      tile_pixels: [16, 32, 48, 64, 96]
      work_filters: [4, 6, 8, 12]
      work_pixels: [8, 16, 24, 32]
      vector: [8, 16]
      unroll: [2, 4, 8]
      stage: [false]
      input_items: [32, 128, 512]
      output_items: [32, 128, 512]
      strips: [8, 16, 32, 64]
    starts:
      - {tile_height: 4, tile_width: 4, tile_filters: 96, tile_pixels: 64, work_filters: 6, work_pixels: 16, vector: 8, unroll: 4, stage: false, strips: 16}
      - {tile_height: 7, tile_width: 4, tile_filters: 96, tile_pixels: 64, work_filters: 6, work_pixels: 16, vector: 8, unroll: 4, stage: false, strips: 16}
      - {tile_height: 4, tile_width: 4, tile_filters: 96, tile_pixels: 32, work_filters: 12, work_pixels: 8, vector: 8, unroll: 4, stage: false, strips: 8}
      - {tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 32, vector: 16, unroll: 4, stage: false, strips: 32}
