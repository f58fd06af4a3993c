# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
sparse_winograd:
  values:
    tile_height: [1, 2, 3, 4, 5, 6, 7]
    tile_width: [1, 2, 3, 4, 5, 6, 7]
    tile_filters: [64, 128, 256, 512]
    work_vectors: [1, 2, 4]
    stage: [false, true]
  desktop:
    values:
      subgroup_items: [8, 16, 32]
      subgroups: [8, 16, 32, 64, 128]
      strips: [32, 128]
      exchange: [false, true]
    starts:
      - {tile_height: 7, tile_width: 4, subgroup_items: 16, subgroups: 64, work_vectors: 2, tile_filters: 512, strips: 128}
      - {tile_height: 4, tile_width: 4, subgroup_items: 8, subgroups: 128, work_vectors: 2, tile_filters: 512, strips: 128}
      - {tile_height: 7, tile_width: 4, subgroup_items: 8, subgroups: 32, work_vectors: 2, tile_filters: 512, stage: true, strips: 128}
      - {tile_height: 4, tile_width: 4, subgroup_items: 32, subgroups: 32, work_vectors: 2, tile_filters: 128, exchange: true}
      - {tile_height: 6, tile_width: 7, subgroup_items: 8, subgroups: 32, tile_filters: 512, stage: true, strips: 128, exchange: true}
  mobile:
    values:
      subgroup_items: [4, 8, 16]
      subgroups: [4, 8, 16]
      input_items: [32, 64]
      output_items: [32, 64]
    starts:
      - {tile_height: 4, tile_width: 4, subgroup_items: 8, subgroups: 8, input_items: 64, output_items: 64}
  cpu:
    values:
      subgroup_items: [1, 2]
      subgroups: [1, 4]
      vector: [8, 16]
      work_vectors: [1, 2, 4, 8]
      stage: [false]
      strips: [8, 16, 32]
    starts:
      - {tile_height: 4, tile_width: 4, subgroup_items: 1, subgroups: 1, vector: 8, work_vectors: 4, tile_filters: 512, strips: 16}
      - {tile_height: 7, tile_width: 4, subgroup_items: 1, subgroups: 1, vector: 16, work_vectors: 4, tile_filters: 512, strips: 16}
