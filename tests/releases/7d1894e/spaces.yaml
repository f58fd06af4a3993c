# The release's own search spaces, with only the first of each list of starts.
filter:
  values: {work_filters: [1, 2, 3, 4, 8, 16], work_height: [1, 2, 4, 6, 8, 12, 16], work_width: [1, 2, 4, 8], vector: [1, 2, 4], unroll_rows: [false, true], items_y: [1, 2, 4, 8, 16], items_x: [8, 16, 32, 64, 128, 256], image_loads: [false, true], constant_weights: [false, true]}
  starts: [{work_height: 8, work_width: 4, items_y: 1, items_x: 128}]
  cpu: {values: {work_width: [1, 4, 8, 16]}, starts: [{work_height: 2, work_width: 8, items_y: 2, items_x: 64}]}
mobile_depthwise:
  values: {items_pixels: [4, 8, 16, 32, 64, 128], items_filters: [1, 2, 4, 8, 16], image_input: [false, true], image_weights: [false, true], repack: [false, true], half_run: [0, 3, 9, 25], work_height: [1, 2, 4], work_width: [1, 2, 4], unroll_rows: [false, true], unroll_columns: [false, true]}
  starts: [{work_height: 2, work_width: 2, unroll_rows: true, unroll_columns: true, items_pixels: 64}]
mobile_winograd:
  values: {items_pixels: [4, 8, 16, 32, 64, 128], items_filters: [1, 2, 4, 8, 16], image_input: [false, true], image_weights: [false, true], half_run: [0, 4, 8, 16], tile_height: [1, 2, 3, 4], tile_width: [1, 2, 3, 4], work_quads: [1, 2, 4], work_pixels: [1, 2, 4, 8], strided_pixels: [false, true], transform_items: [16, 32, 64, 128]}
  starts: [{work_quads: 2, work_pixels: 4, strided_pixels: true, items_pixels: 32, items_filters: 2, transform_items: 32}]
mobile_pointwise:
  values: {items_pixels: [4, 8, 16, 32, 64, 128], items_filters: [1, 2, 4, 8, 16], image_input: [false, true], image_weights: [false, true], repack: [false, true], half_run: [0, 8, 16, 32, 64], work_quads: [1, 2, 4], work_pixels: [1, 2, 4, 8], strided_pixels: [false, true]}
  starts: [{work_quads: 2, work_pixels: 4, strided_pixels: true, items_pixels: 32, items_filters: 2}]
mobile_direct:
  values: {items_pixels: [4, 8, 16, 32, 64, 128], items_filters: [1, 2, 4, 8, 16], image_input: [false, true], image_weights: [false, true], repack: [false, true], half_run: [0, 8, 12, 24, 36, 72], splits: [1, 2, 4, 8, 16, 32], work_quads: [1, 2, 4], work_height: [1, 2, 4, 7], work_width: [1, 2, 4], unroll_rows: [false, true], unroll_columns: [false, true]}
  starts: [{work_quads: 2, work_height: 2, work_width: 2, unroll_columns: true, items_pixels: 32, items_filters: 2}]
depthwise:
  values: {work_filters: [1, 2, 3, 4, 8], work_height: [1, 2, 3, 4, 7, 8, 14], work_width: [1, 2, 4, 7, 8], vector: [1, 2, 4], unroll_rows: [false, true], items: [32, 64, 128, 256]}
  starts: [{work_height: 2, work_width: 2, vector: 2, items: 128}]
  cpu: {values: {work_width: [1, 2, 4, 7, 8, 16]}, starts: [{work_height: 2, work_width: 8, items: 128}]}
matrix_direct:
  values: {unit: [0, 1, 2], precise: [false, true], team_pixels: [16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256], blocks: [1, 2], teams_down: [1, 2, 3, 4], teams_across: [1, 2, 3], stages: [2, 3, 4, 6, 8], loaders: [1, 2], residents: [1, 2, 3], unroll: [1, 2, 4], splits: [1, 2, 3, 4, 6, 8], block_width: [8, 16, 32, 64, 128]}
  starts: [{unit: 2, team_pixels: 256, block_width: 64, teams_down: 2, stages: 4}]
matrix_gemm:
  values: {unit: [0, 1, 2], precise: [false, true], team_pixels: [16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256], blocks: [1, 2], teams_down: [1, 2, 3, 4], teams_across: [1, 2, 3], stages: [2, 3, 4, 6, 8], loaders: [1, 2], residents: [1, 2, 3], unroll: [1, 2, 4, 8], splits: [1, 2, 3, 4, 6, 8]}
  starts: [{unit: 2, team_pixels: 128, teams_down: 2, unroll: 4, stages: 6}]
matrix_winograd:
  values: {unit: [0, 1, 2], precise: [false, true], team_pixels: [16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256], blocks: [1, 2], teams_down: [1, 2, 3, 4], teams_across: [1, 2, 3], stages: [2, 3, 4, 6, 8], loaders: [1, 2], residents: [1, 2, 3], unroll: [1, 2, 4, 8], tile_height: [1, 2, 3, 4, 5, 6, 7], tile_width: [1, 2, 3, 4, 5, 6, 7], input_items: [64, 128, 256], output_items: [64, 128, 256], strips: [8, 32, 64, 128], exchange: [false, true]}
  starts: [{unit: 2, precise: true, tile_height: 7, tile_width: 7, team_pixels: 128, teams_down: 2, unroll: 4, stages: 4, loaders: 2, strips: 128, exchange: true}]
winograd:
  values: {tile_height: [1, 2, 3, 4, 5, 6, 7], tile_width: [1, 2, 3, 4, 5, 6, 7], reuse: [1, 2, 4]}
  desktop: {values: {tile_filters: [16, 32, 64, 128, 256], tile_pixels: [8, 16, 32, 48, 64, 96, 128, 192, 256], work_filters: [4, 8, 16], work_pixels: [4, 8, 12, 16], unroll: [4, 8, 16, 32], fetch_early: [false, true], registers: [0, 96, 128, 168], slices: [1, 2, 4, 8], input_items: [32, 64, 128, 256], output_items: [32, 64, 128, 256], strips: [8, 16, 32, 64, 128, 256], exchange: [false, true]}, starts: [{tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}]}
  mobile: {values: {tile_filters: [16, 32, 64], tile_pixels: [16, 32, 64], work_filters: [4, 8], work_pixels: [4, 8], unroll: [2, 4, 8], stage: [false, true], input_items: [32, 64, 128], output_items: [32, 64, 128], strips: [8, 16, 32]}, starts: [{tile_height: 4, tile_width: 4, unroll: 4, stage: false, input_items: 64, output_items: 64}]}
  cpu: {values: {tile_filters: [24, 32, 48, 64, 96, 128], tile_pixels: [16, 32, 48, 64, 96], work_filters: [4, 6, 8, 12], work_pixels: [8, 16, 24, 32], vector: [8, 16], unroll: [2, 4, 8], stage: [false], input_items: [32, 128, 512], output_items: [32, 128, 512], strips: [8, 16, 32, 64]}, starts: [{tile_height: 4, tile_width: 4, tile_filters: 96, tile_pixels: 64, work_filters: 6, work_pixels: 16, vector: 8, unroll: 4, stage: false, strips: 16}]}
fused:
  values: {tile_height: [1, 2, 3, 4, 6], tile_width: [1, 2, 3, 4, 6], buffers: [1, 2]}
  desktop: {values: {tile_filters: [16, 32, 48, 64, 128], tile_pixels: [8, 16, 32, 64], work_filters: [4, 8, 16], work_pixels: [4, 8, 16], work_positions: [1, 2, 3, 4], unroll: [2, 4, 8, 16], registers: [0, 128, 168]}, starts: [{tile_height: 4, tile_width: 2, tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 16, unroll: 8}]}
  mobile: {values: {tile_filters: [16, 32], tile_pixels: [8, 16], work_filters: [4, 8], work_pixels: [4, 8], work_positions: [1, 2], unroll: [2, 4, 8]}, starts: [{tile_filters: 16, tile_pixels: 16, work_filters: 8, work_pixels: 4, unroll: 4}]}
  cpu: {values: {tile_filters: [16, 32, 64], tile_pixels: [16, 32], work_filters: [4, 8], work_pixels: [8, 16], vector: [8, 16], unroll: [8, 16, 32]}, starts: [{tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 16, work_filters: 4, work_pixels: 16, vector: 8, unroll: 16}]}
split:
  desktop: {values: {tile_filters: [8, 16, 24, 32, 48, 64, 96, 128], tile_pixels: [8, 16, 32, 64, 128], work_filters: [2, 4, 6, 8, 12], work_pixels: [2, 4, 8], vector: [2, 4], unroll: [4, 8, 16, 32], fetch_early: [false, true], registers: [0, 128, 168], slices: [1, 2, 4, 8, 16, 32], splits: [1, 2, 3, 4, 6, 8, 12, 16, 32]}, starts: [{tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 16, slices: 4}]}
  mobile: {values: {tile_filters: [16, 32], tile_pixels: [16, 32], work_filters: [4, 8], work_pixels: [2, 4], vector: [2, 4], unroll: [4, 8], slices: [1, 2, 4], splits: [1, 2, 4, 8]}, starts: [{tile_filters: 32, tile_pixels: 16, work_filters: 4, work_pixels: 4, unroll: 8, slices: 2}]}
  cpu: {values: {tile_filters: [16, 32, 64], tile_pixels: [16, 32], work_filters: [4, 8], work_pixels: [8, 16], vector: [8], unroll: [16, 32], slices: [1, 2], splits: [1, 2, 4, 8]}}
gemm:
  desktop: {values: {tile_filters: [16, 24, 32, 48, 64, 96, 128, 160, 192, 256], tile_pixels: [16, 32, 64, 96, 128, 192, 256], work_filters: [2, 4, 6, 8, 12, 16], work_pixels: [2, 4, 8, 12, 16], vector: [2, 4], unroll: [4, 8, 16, 32], fetch_early: [false, true], registers: [0, 96, 128, 168]}, starts: [{tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}]}
  mobile: {values: {tile_filters: [16, 32, 64], tile_pixels: [16, 32, 64], work_filters: [4, 8], work_pixels: [2, 4, 8], vector: [2, 4], unroll: [4, 8, 16]}, starts: [{tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 8}]}
  cpu: {values: {tile_filters: [16, 32, 48, 64, 96, 128], tile_pixels: [16, 32, 48, 64, 96], work_filters: [4, 6, 8], work_pixels: [8, 16, 24, 32], vector: [8, 16], unroll: [8, 16, 32, 64]}, starts: [{tile_filters: 64, tile_pixels: 64, work_filters: 4, work_pixels: 16, vector: 8, unroll: 32}]}
direct:
  values: {strided_filters: [false, true], strided_pixels: [false, true], unroll: [1, 2, 3, 4, 8]}
  desktop: {values: {tile_filters: [1, 4, 8, 16, 32, 64, 128], tile_height: [1, 2, 4, 8, 16], tile_width: [1, 4, 8, 16, 28, 32, 56, 64, 112, 128], work_filters: [1, 4, 8, 16, 32], work_height: [1, 2, 4], work_width: [1, 2, 4, 7, 8], vector: [1, 2, 4], stage: [false, true]}, starts: [{tile_filters: 32, tile_height: 4, tile_width: 32, work_filters: 8, work_width: 4, vector: 4, stage: true}]}
  mobile: {values: {tile_filters: [1, 4, 8, 16, 32], tile_height: [1, 2, 4, 8], tile_width: [1, 4, 8, 16, 32], work_filters: [1, 4, 8], work_height: [1, 2], work_width: [1, 2, 4], vector: [1, 4], stage: [false]}, starts: [{tile_filters: 16, tile_height: 4, tile_width: 8, work_filters: 4, work_width: 2, vector: 4}]}
  cpu: {values: {tile_filters: [1, 8, 16, 32, 64], tile_height: [1, 2, 4, 8], tile_width: [1, 4, 8, 12, 16, 24, 28, 32], work_filters: [1, 8, 16, 32, 64], work_height: [1, 2], work_width: [1, 2, 4, 6, 7], vector: [1, 8, 16], stage: [false, true]}, starts: [{tile_filters: 16, tile_height: 4, tile_width: 16, work_filters: 16, work_width: 4, vector: 8}]}
sparse_direct:
  values: {whole_kernels: [false, true], bundle: [1, 2, 4], work_filters: [1, 2, 4, 8], work_height: [1, 2, 4, 7, 14], work_width: [1, 2, 4]}
  desktop: {values: {lanes: [32, 64], teams: [4, 8, 16, 32], vector: [1, 2, 4], unroll: [1, 3, 7, 10, 15, 19, 30, 60], window: [0, 8, 16, 32, 64]}, starts: [{teams: 8, work_filters: 4, work_height: 7, vector: 2, bundle: 2, unroll: 15, window: 32}]}
  mobile: {values: {lanes: [16, 32], teams: [2, 4, 8], vector: [1, 2, 4], unroll: [1, 4, 8, 16]}, starts: [{lanes: 16, teams: 8, work_filters: 4, work_height: 4, bundle: 2, unroll: 16}]}
  cpu: {values: {lanes: [1, 2, 4, 16], teams: [8, 16, 32, 64, 128], vector: [1, 8, 16], unroll: [1, 4, 8, 16, 32, 64]}, starts: [{lanes: 4, teams: 64, work_height: 7, vector: 8, bundle: 2, unroll: 16}]}
sparse_winograd:
  values: {tile_height: [1, 2, 3, 4, 5, 6, 7], tile_width: [1, 2, 3, 4, 5, 6, 7], tile_filters: [64, 128, 256, 512], work_vectors: [1, 2, 4], stage: [false, true]}
  desktop: {values: {lanes: [8, 16, 32], teams: [8, 16, 32, 64, 128], strips: [32, 128], exchange: [false, true]}, starts: [{tile_height: 7, tile_width: 4, lanes: 16, teams: 64, work_vectors: 2, tile_filters: 512, strips: 128}]}
  mobile: {values: {lanes: [4, 8, 16], teams: [4, 8, 16], input_items: [64], output_items: [64]}, starts: [{tile_height: 4, tile_width: 4, lanes: 8, teams: 8, input_items: 64, output_items: 64}]}
  cpu: {values: {lanes: [1, 2], teams: [1, 4], vector: [8, 16], work_vectors: [1, 2, 4, 8], stage: [false], strips: [8, 16, 32]}, starts: [{tile_height: 4, tile_width: 4, lanes: 1, teams: 1, vector: 8, work_vectors: 4, tile_filters: 512, strips: 16}]}
sparse_fused:
  values: {tile_height: [1, 2, 3, 4, 6], tile_width: [1, 2, 4], work_filters: [1, 2, 3, 4, 8], fetch_early: [false, true]}
  desktop: {values: {teams: [4, 8, 16], unroll: [2, 4, 8, 9, 15, 16], window: [0, 4, 8, 16]}, starts: [{tile_height: 4, tile_width: 4, teams: 8, work_filters: 4, unroll: 8, window: 8}]}
  mobile: {values: {lanes: [16], teams: [4, 8], unroll: [4, 8]}, starts: [{lanes: 16, teams: 8, work_filters: 2, unroll: 8}]}
  cpu: {values: {lanes: [8, 16], teams: [16, 32, 64], unroll: [8, 16, 32]}, starts: [{tile_height: 4, tile_width: 4, lanes: 16, teams: 64, unroll: 8}]}
