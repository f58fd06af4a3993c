# The release's own search spaces, with only the first of each list of starts.
cpu_depthwise:
  values: {vector: [4, 8, 16], work_pixels: [1, 2, 4, 7, 8, 14]}
  starts: [{vector: 16, work_pixels: 7}]
cpu_winograd:
  values: {tile_height: [1, 2, 3, 4, 5, 6, 7], tile_width: [1, 2, 3, 4, 5, 6, 7], vector: [4, 8, 16], work_vectors: [1, 2, 3, 4], work_pixels: [4, 5, 6, 7, 8, 12, 14], tile_steps: [0, 1, 2, 4, 6, 9], tile_k: [64, 128, 256, 512], prefetch: [false, true], waves: [1, 4]}
  starts: [{tile_height: 4, tile_width: 4, vector: 16, work_vectors: 4, work_pixels: 6}]
cpu_direct:
  values: {vector: [4, 8, 16], work_filters: [2, 3, 4, 6, 8], work_vectors: [2, 3, 4, 6, 8], patch_kib: [16, 32, 64, 128, 256], waves: [1, 4]}
  starts: [{vector: 16}]
cpu_gemm:
  values: {vector: [4, 8, 16], work_vectors: [1, 2, 3, 4], work_pixels: [4, 5, 6, 7, 8, 12, 14], tile_steps: [0, 2, 4, 8, 16, 32], tile_k: [64, 128, 256, 512], prefetch: [false, true], waves: [1, 4]}
  starts: [{vector: 16, work_vectors: 4, work_pixels: 6}]
filter:
  values: {work_filters: [1, 2, 3, 4, 8, 16], work_height: [1, 2, 4, 6, 8, 12, 16], work_width: [1, 2, 4, 8], vector: [1, 2, 4], unroll_rows: [false, true], items_y: [1, 2, 4, 8, 16], items_x: [8, 16, 32, 64, 128, 256], image_loads: [false, true], constant_weights: [false, true]}
  starts: [{work_height: 8, work_width: 4, items_y: 1, items_x: 128}]
  starts_on: {intel: [{work_height: 4, work_width: 4, items_y: 4}]}
  cpu: {values: {work_width: [1, 4, 8, 16]}, starts: [{work_height: 2, work_width: 8, items_y: 2, items_x: 64}]}
matrix_skinny:
  values: {work_height: [1, 2, 4, 8, 12, 16], work_blocks: [1, 2, 3, 4, 6], warps_m: [1, 2, 4, 8], warps_n: [1, 2, 4, 8, 12], block_width: [8, 16, 32, 64], unroll: [1, 2, 4, 8, 16]}
  starts: [{work_height: 8, warps_n: 8, unroll: 2}]
mobile_depthwise:
  values: {items_pixels: [4, 8, 16, 32, 64, 128], items_filters: [1, 2, 4, 8, 16], image_input: [false, true], image_weights: [false, true], repack: [false, true], half_run: [0, 3, 9, 25], work_height: [1, 2, 4], work_width: [1, 2, 4], unroll_rows: [false, true], unroll_columns: [false, true]}
  starts: [{work_height: 2, work_width: 2, unroll_rows: true, unroll_columns: true, items_pixels: 64}]
  desktop: {values: {items_pixels: [1, 2, 4, 8, 16, 64], items_filters: [1, 4, 8, 12, 16, 24, 32, 48, 64], image_input: false, image_weights: false, repack: false, work_height: [1, 2, 4, 7], work_width: [1, 2, 4, 7, 8]}, starts: [{work_height: 2, work_width: 2, unroll_rows: true, unroll_columns: true, items_pixels: 4, items_filters: 8}]}
mobile_winograd:
  values: {items_pixels: [4, 8, 16, 32, 64, 128], items_filters: [1, 2, 4, 8, 16], image_input: [false, true], image_weights: [false, true], half_run: [0], tile_height: [1, 2, 3, 4], tile_width: [1, 2, 3, 4], work_quads: [1, 2, 4], work_pixels: [1, 2, 4, 8], strided_pixels: [false, true], transform_items: [16, 32, 64, 128]}
  starts: [{work_quads: 2, work_pixels: 4, strided_pixels: true, items_pixels: 32, items_filters: 2, transform_items: 32}]
mobile_pointwise:
  values: {items_pixels: [4, 8, 16, 32, 64, 128], items_filters: [1, 2, 4, 8, 16], image_input: [false, true], image_weights: [false, true], repack: [false, true], half_run: [0, 8, 16, 32, 64], work_quads: [1, 2, 4], work_pixels: [1, 2, 4, 8], strided_pixels: [false, true]}
  starts: [{work_quads: 2, work_pixels: 4, strided_pixels: true, items_pixels: 32, items_filters: 2}]
mobile_direct:
  values: {items_pixels: [4, 8, 16, 32, 64, 128], items_filters: [1, 2, 4, 8, 16], image_input: [false, true], image_weights: [false, true], repack: [false, true], half_run: [0, 8, 12, 24, 36, 72], split_k: [1, 2, 4, 8, 16, 32], work_quads: [1, 2, 4], work_height: [1, 2, 4, 7], work_width: [1, 2, 4], unroll_rows: [false, true], unroll_columns: [false, true]}
  starts: [{work_quads: 2, work_height: 2, work_width: 2, unroll_columns: true, items_pixels: 32, items_filters: 2}]
depthwise:
  values: {work_filters: [1, 2, 3, 4, 8], work_height: [1, 2, 3, 4, 7, 8, 14], work_width: [1, 2, 4, 7, 8, 14], vector: [1, 2, 4], unroll_rows: [false, true], items: [32, 64, 128, 256], stage: [false, true]}
  starts: [{work_height: 2, work_width: 2, vector: 2, items: 128}]
  cpu: {values: {stage: [false], work_width: [1, 2, 4, 7, 8, 16]}, starts: [{work_height: 2, work_width: 8, items: 128}]}
matrix_direct:
  values: {instruction: [0, 1, 2, 3], precise: [false, true], mma_n: [16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256], repeats_m: [1, 2], warpgroups_m: [1, 2, 3, 4], warpgroups_n: [1, 2, 3], stages: [2, 3, 4, 6, 8], producers: [0, 1, 2, 3], resident_groups: [1, 2, 3], unroll: [1, 2, 4], split_k: [1, 2, 3, 4, 6, 8, 12, 16], block_width: [8, 16, 32, 64, 128]}
  starts: [{instruction: 2, mma_n: 256, block_width: 64, warpgroups_m: 2, stages: 4}]
  starts_on: {mma_sync: [{instruction: 1, producers: 0, mma_n: 224, block_width: 32, resident_groups: 3}], amd: [{instruction: 3, producers: 0, mma_n: 128, block_width: 32}], intel: [{instruction: 3, producers: 0, mma_n: 64, block_width: 16}]}
matrix_gemm:
  values: {instruction: [0, 1, 2, 3], precise: [false, true], mma_n: [16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256], repeats_m: [1, 2], warpgroups_m: [1, 2, 3, 4], warpgroups_n: [1, 2, 3], stages: [2, 3, 4, 6, 8], producers: [0, 1, 2, 3], resident_groups: [1, 2, 3], unroll: [1, 2, 4, 8], split_k: [1, 2, 3, 4, 6, 8, 12, 16]}
  starts: [{instruction: 2, mma_n: 128, warpgroups_m: 2, unroll: 4, stages: 6}]
  starts_on: {mma_sync: [{instruction: 1, producers: 0, mma_n: 112, repeats_m: 2, unroll: 2, stages: 4, resident_groups: 2}], amd: [{instruction: 3, producers: 0, mma_n: 128, repeats_m: 2, unroll: 2}], intel: [{instruction: 3, producers: 0, mma_n: 64, stages: 3}]}
matrix_warp:
  values: {precise: [false, true], work_pixels: [2, 4, 8], work_blocks: [1, 2, 3, 4, 6, 8, 12], vector: [1, 2, 4], warps_m: [1, 2, 3, 4, 6, 8], warps_n: [1, 2, 3, 4, 6], sliced_k: [1, 2, 3, 4, 6, 8], unroll: [1, 2, 3]}
  starts: [{work_pixels: 4, work_blocks: 6, warps_m: 2, warps_n: 2}]
matrix_winograd:
  values: {instruction: [0, 1, 2], precise: [false, true], mma_n: [16, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256], repeats_m: [1, 2], warpgroups_m: [1, 2, 3, 4], warpgroups_n: [1, 2, 3], stages: [2, 3, 4, 6, 8], producers: [0, 1, 2], resident_groups: [1, 2, 3], unroll: [1, 2, 4, 8], tile_height: [1, 2, 3, 4, 5, 6, 7], tile_width: [1, 2, 3, 4, 5, 6, 7], input_items: [64, 128, 256], output_items: [64, 128, 256], strips: [8, 32, 64, 128], exchange: [false, true]}
  starts: [{instruction: 2, tile_height: 7, tile_width: 5, mma_n: 128, warpgroups_m: 2, unroll: 4, stages: 4, producers: 2, strips: 128, exchange: true}]
  starts_on: {mma_sync: [{instruction: 1, producers: 0, tile_height: 7, tile_width: 4, mma_n: 128, repeats_m: 2, stages: 4, resident_groups: 2, strips: 128}]}
winograd:
  values: {tile_height: [1, 2, 3, 4, 5, 6, 7], tile_width: [1, 2, 3, 4, 5, 6, 7], reuse: [1, 2, 4]}
  desktop: {values: {tile_filters: [16, 32, 64, 128, 256], tile_pixels: [8, 16, 32, 48, 64, 96, 128, 192, 256], work_filters: [4, 8, 16], work_pixels: [4, 8, 12, 16], unroll: [4, 8, 16, 32], prefetch_early: [false, true], inner_unroll: [0, 1, 2, 4], registers: [0, 96, 128, 168], sliced_k: [1, 2, 4, 8], input_items: [32, 64, 128, 256], output_items: [32, 64, 128, 256], strips: [8, 16, 32, 64, 128, 256], exchange: [false, true]}, starts: [{tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}], starts_on: {amd: [{tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16, inner_unroll: 4}], intel: [{tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}]}}
  mobile: {values: {tile_filters: [16, 32, 64], tile_pixels: [16, 32, 64], work_filters: [4, 8], work_pixels: [4, 8], unroll: [2, 4, 8], stage: [false, true], input_items: [32, 64, 128], output_items: [32, 64, 128], strips: [8, 16, 32]}, starts: [{tile_height: 4, tile_width: 4, unroll: 4, stage: false, input_items: 64, output_items: 64}]}
  cpu: {values: {tile_filters: [24, 32, 48, 64, 96, 128], tile_pixels: [16, 32, 48, 64, 96], work_filters: [4, 6, 8, 12], work_pixels: [8, 16, 24, 32], vector: [8, 16], unroll: [2, 4, 8], stage: [false], input_items: [32, 128, 512], output_items: [32, 128, 512], strips: [8, 16, 32, 64]}, starts: [{tile_height: 4, tile_width: 4, tile_filters: 96, tile_pixels: 64, work_filters: 6, work_pixels: 16, vector: 8, unroll: 4, stage: false, strips: 16}]}
fused:
  values: {tile_height: [1, 2, 3, 4, 6], tile_width: [1, 2, 3, 4, 6], buffers: [1, 2]}
  desktop: {values: {tile_filters: [16, 32, 48, 64, 128], tile_pixels: [8, 16, 32, 64], work_filters: [4, 8, 16], work_pixels: [4, 8, 16], work_positions: [1, 2, 3, 4], unroll: [2, 4, 8, 16], inner_unroll: [0, 1, 2, 4], registers: [0, 128, 168]}, starts: [{tile_height: 4, tile_width: 2, tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 16, unroll: 8}], starts_on: {amd: [{tile_filters: 32, tile_pixels: 32, work_filters: 8, work_pixels: 8, unroll: 8, inner_unroll: 2}], intel: [{tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 8, unroll: 8}], mma_sync: [{tile_height: 4, tile_width: 2, tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 16, unroll: 8}]}}
  mobile: {values: {tile_filters: [16, 32], tile_pixels: [8, 16], work_filters: [4, 8], work_pixels: [4, 8], work_positions: [1, 2], unroll: [2, 4, 8]}, starts: [{tile_filters: 16, tile_pixels: 16, work_filters: 8, work_pixels: 4, unroll: 4}]}
  cpu: {values: {tile_filters: [16, 32, 64], tile_pixels: [16, 32], work_filters: [4, 8], work_pixels: [8, 16], vector: [8, 16], unroll: [8, 16, 32]}, starts: [{tile_height: 4, tile_width: 4, tile_filters: 64, tile_pixels: 16, work_filters: 4, work_pixels: 16, vector: 8, unroll: 16}]}
split:
  desktop: {values: {tile_filters: [8, 16, 24, 32, 48, 64, 96, 128], tile_pixels: [8, 16, 32, 64, 128], work_filters: [2, 4, 6, 8, 12], work_pixels: [2, 4, 8], vector: [2, 4], unroll: [4, 8, 16, 32], prefetch_early: [false, true], inner_unroll: [0, 1, 2, 4], registers: [0, 128, 168], sliced_k: [1, 2, 4, 8, 16, 32], split_k: [1, 2, 3, 4, 6, 8, 12, 16, 32]}, starts: [{tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 16, sliced_k: 4}], starts_on: {amd: [{tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 16, sliced_k: 4}], intel: [{tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 16, sliced_k: 4}]}}
  mobile: {values: {tile_filters: [16, 32], tile_pixels: [16, 32], work_filters: [4, 8], work_pixels: [2, 4], vector: [2, 4], unroll: [4, 8], sliced_k: [1, 2, 4], split_k: [1, 2, 4, 8]}, starts: [{tile_filters: 32, tile_pixels: 16, work_filters: 4, work_pixels: 4, unroll: 8, sliced_k: 2}]}
  cpu: {values: {tile_filters: [16, 32, 64], tile_pixels: [16, 32], work_filters: [4, 8], work_pixels: [8, 16], vector: [8], unroll: [16, 32], sliced_k: [1, 2], split_k: [1, 2, 4, 8]}}
gemm:
  desktop: {values: {tile_filters: [16, 24, 32, 48, 64, 96, 128, 160, 192, 256], tile_pixels: [16, 32, 64, 96, 128, 192, 256], work_filters: [2, 4, 6, 8, 12, 16], work_pixels: [2, 4, 8, 12, 16], vector: [2, 4], unroll: [4, 8, 16, 32], prefetch_early: [false, true], inner_unroll: [0, 1, 2, 4], registers: [0, 96, 128, 168]}, starts: [{tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}], starts_on: {amd: [{tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16, inner_unroll: 4}], intel: [{tile_filters: 64, tile_pixels: 64, work_filters: 8, work_pixels: 4, unroll: 16}]}}
  mobile: {values: {tile_filters: [16, 32, 64], tile_pixels: [16, 32, 64], work_filters: [4, 8], work_pixels: [2, 4, 8], vector: [2, 4], unroll: [4, 8, 16]}, starts: [{tile_filters: 32, tile_pixels: 32, work_filters: 4, work_pixels: 4, unroll: 8}]}
  cpu: {values: {tile_filters: [16, 32, 48, 64, 96, 128], tile_pixels: [16, 32, 48, 64, 96], work_filters: [4, 6, 8], work_pixels: [8, 16, 24, 32], vector: [8, 16], unroll: [8, 16, 32, 64]}, starts: [{tile_filters: 64, tile_pixels: 64, work_filters: 4, work_pixels: 16, vector: 8, unroll: 32}]}
direct:
  values: {strided_filters: [false, true], strided_pixels: [false, true], unroll: [1, 2, 3, 4, 8]}
  desktop: {values: {tile_filters: [1, 4, 8, 16, 32, 64, 128], tile_height: [1, 2, 4, 8, 16], tile_width: [1, 4, 8, 16, 28, 32, 56, 64, 112, 128], work_filters: [1, 4, 8, 16, 32], work_height: [1, 2, 4], work_width: [1, 2, 4, 7, 8], vector: [1, 2, 4], stage: [false, true]}, starts: [{tile_filters: 32, tile_height: 4, tile_width: 32, work_filters: 8, work_width: 4, vector: 4, stage: true}], starts_on: {intel: [{tile_filters: 32, tile_height: 4, tile_width: 32, work_filters: 8, work_width: 2, vector: 4, stage: true}]}}
  mobile: {values: {tile_filters: [1, 4, 8, 16, 32], tile_height: [1, 2, 4, 8], tile_width: [1, 4, 8, 16, 32], work_filters: [1, 4, 8], work_height: [1, 2], work_width: [1, 2, 4], vector: [1, 4], stage: [false]}, starts: [{tile_filters: 16, tile_height: 4, tile_width: 8, work_filters: 4, work_width: 2, vector: 4}]}
  cpu: {values: {tile_filters: [1, 8, 16, 32, 64], tile_height: [1, 2, 4, 8], tile_width: [1, 4, 8, 12, 16, 24, 28, 32], work_filters: [1, 8, 16, 32, 64], work_height: [1, 2], work_width: [1, 2, 4, 6, 7], vector: [1, 8, 16], stage: [false, true]}, starts: [{tile_filters: 16, tile_height: 4, tile_width: 16, work_filters: 16, work_width: 4, vector: 8}]}
sparse_direct:
  values: {whole_kernels: [false, true], weights_per_entry: [1, 2, 4], work_filters: [1, 2, 4, 8], work_height: [1, 2, 4, 7, 14], work_width: [1, 2, 4]}
  desktop: {values: {subgroup_items: [32, 64], subgroups: [4, 8, 16, 32], vector: [1, 2, 4], unroll: [1, 3, 7, 10, 15, 19, 30, 60], window: [0, 8, 16, 32, 64]}, starts: [{subgroups: 8, work_filters: 4, work_height: 7, vector: 2, weights_per_entry: 2, unroll: 15, window: 32}], starts_on: {intel: [{subgroups: 16, work_filters: 4, work_height: 4, vector: 2, weights_per_entry: 2, unroll: 30}]}}
  mobile: {values: {subgroup_items: [16, 32], subgroups: [2, 4, 8], vector: [1, 2, 4], unroll: [1, 4, 8, 16]}, starts: [{subgroup_items: 16, subgroups: 8, work_filters: 4, work_height: 4, weights_per_entry: 2, unroll: 16}]}
  cpu: {values: {subgroup_items: [1, 2, 4, 16], subgroups: [8, 16, 32, 64, 128], vector: [1, 8, 16], unroll: [1, 4, 8, 16, 32, 64]}, starts: [{subgroup_items: 4, subgroups: 64, work_height: 7, vector: 8, weights_per_entry: 2, unroll: 16}]}
sparse_winograd:
  values: {tile_height: [1, 2, 3, 4, 5, 6, 7], tile_width: [1, 2, 3, 4, 5, 6, 7], tile_filters: [64, 128, 256, 512], work_vectors: [1, 2, 4], stage: [false, true]}
  desktop: {values: {subgroup_items: [8, 16, 32], subgroups: [8, 16, 32, 64, 128], strips: [32, 128], exchange: [false, true]}, starts: [{tile_height: 7, tile_width: 4, subgroup_items: 16, subgroups: 64, work_vectors: 2, tile_filters: 512, strips: 128}]}
  mobile: {values: {subgroup_items: [4, 8, 16], subgroups: [4, 8, 16], input_items: [32, 64], output_items: [32, 64]}, starts: [{tile_height: 4, tile_width: 4, subgroup_items: 8, subgroups: 8, input_items: 64, output_items: 64}]}
  cpu: {values: {subgroup_items: [1, 2], subgroups: [1, 4], vector: [8, 16], work_vectors: [1, 2, 4, 8], stage: [false], strips: [8, 16, 32]}, starts: [{tile_height: 4, tile_width: 4, subgroup_items: 1, subgroups: 1, vector: 8, work_vectors: 4, tile_filters: 512, strips: 16}]}
sparse_fused:
  values: {tile_height: [1, 2, 3, 4, 6], tile_width: [1, 2, 4], work_filters: [1, 2, 3, 4, 8], prefetch_early: [false, true]}
  desktop: {values: {subgroups: [4, 8, 16], unroll: [2, 4, 8, 9, 15, 16], window: [0, 4, 8, 16]}, starts: [{tile_height: 4, tile_width: 4, subgroups: 8, work_filters: 4, unroll: 8, window: 8}], starts_on: {intel: [{subgroups: 8, work_filters: 2, unroll: 8}]}}
  mobile: {values: {subgroup_items: [16], subgroups: [2, 4, 8], unroll: [4, 8]}, starts: [{subgroup_items: 16, subgroups: 8, work_filters: 2, unroll: 8}]}
  cpu: {values: {subgroup_items: [8, 16], subgroups: [16, 32, 64], unroll: [8, 16, 32]}, starts: [{tile_height: 4, tile_width: 4, subgroup_items: 16, subgroups: 64, unroll: 8}]}
filter2d:
  values: {vector: [1, 2, 4, 8, 16], work_vectors: [1, 2], work_height: [8, 16, 24, 32, 40, 48, 56, 64, 96, 112, 128], items: [16, 32, 64, 128, 256], unroll: [false, true], aligned: [false, true], rows_ahead: [0, 1, 2, 3, 4, 6], prefetch_rows: [0, 2, 4, 8], ptx: [false, true], registers: [0, 128, 168]}
  starts: [{vector: 8, aligned: true, ptx: true, work_height: 24, items: 128, rows_ahead: 2, prefetch_rows: 4}]
  starts_on: {intel: [{vector: 4, work_height: 32, items: 128, aligned: true}]}
  mobile: {starts: [{vector: 4, work_height: 32, items: 128, aligned: true}]}
  cpu: {values: {vector: [8, 16], work_vectors: [1, 2, 3, 4], work_height: [16, 32, 64, 128, 256], items: [1, 4, 16], rows_ahead: 0, prefetch_rows: 0, ptx: false, registers: 0}, starts: [{vector: 16, work_vectors: 2, work_height: 64, items: 16}]}
