# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
sparse_fused:
  values:
    tile_height: [1, 2, 3, 4, 6]
    tile_width: [1, 2, 4]
    work_filters: [1, 2, 3, 4, 8]
    prefetch_early: [false, true]
  desktop:
    values:
      subgroups: [4, 8, 16]
      unroll: [2, 4, 8, 9, 15, 16]
      window: [0, 4, 8, 16]
    starts:
      - {tile_height: 4, tile_width: 4, subgroups: 8, work_filters: 4, unroll: 8, window: 8}
      - {tile_height: 4, tile_width: 4, subgroups: 8, work_filters: 2, unroll: 8}
      - {tile_height: 2, tile_width: 4, subgroups: 16, work_filters: 2, unroll: 15, prefetch_early: true}
      - {subgroups: 8, work_filters: 2, unroll: 8}
    starts_on:
      intel:
        - {subgroups: 8, work_filters: 2, unroll: 8}
  mobile:
    values:
      subgroup_items: [16]
      subgroups: [2, 4, 8]
      unroll: [4, 8]
    starts:
      - {subgroup_items: 16, subgroups: 8, work_filters: 2, unroll: 8}
  cpu:
    values:
      subgroup_items: [8, 16]
      subgroups: [16, 32, 64]
      unroll: [8, 16, 32]
    starts:
      - {tile_height: 4, tile_width: 4, subgroup_items: 16, subgroups: 64, unroll: 8}
