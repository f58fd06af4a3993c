# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
sparse_direct:
  values:
    whole_kernels: [false, true]
    weights_per_entry: [1, 2, 4]
    work_filters: [1, 2, 4, 8]
    work_height: [1, 2, 4, 7, 14]
    work_width: [1, 2, 4]
  desktop:
    values:
      subgroup_items: [32, 64]
      subgroups: [4, 8, 16, 32]
      vector: [1, 2, 4]
      unroll: [1, 3, 7, 10, 15, 19, 30, 60]
      window: [0, 8, 16, 32, 64]
    starts:
      - {subgroups: 8, work_filters: 4, work_height: 7, vector: 2, weights_per_entry: 2, unroll: 15, window: 32}
      - {subgroups: 8, work_filters: 4, work_height: 7, whole_kernels: true, unroll: 30, window: 8}
      - {subgroups: 16, work_filters: 4, work_height: 7, vector: 2, weights_per_entry: 2, unroll: 15, window: 32}
      - {subgroups: 8, work_filters: 4, work_height: 7, work_width: 2, whole_kernels: true, unroll: 15, window: 16}
      - {subgroups: 16, work_filters: 4, work_height: 4, vector: 2, weights_per_entry: 2, unroll: 30}
      - {subgroups: 8, work_filters: 4, work_height: 4, work_width: 2, vector: 2, whole_kernels: true, unroll: 10, window: 16}
      - {subgroups: 8, work_filters: 2, work_height: 4, unroll: 3}
    starts_on:
      intel:
        - {subgroups: 16, work_filters: 4, work_height: 4, vector: 2, weights_per_entry: 2, unroll: 30}
        - {subgroups: 16, work_filters: 4, work_height: 4, whole_kernels: true, unroll: 15, window: 8}
        - {subgroups: 8, work_filters: 2, work_height: 4, unroll: 3}
  mobile:
    values:
      subgroup_items: [16, 32]
      subgroups: [2, 4, 8]
      vector: [1, 2, 4]
      unroll: [1, 4, 8, 16]
    starts:
      - {subgroup_items: 16, subgroups: 8, work_filters: 4, work_height: 4, weights_per_entry: 2, unroll: 16}
      - {subgroup_items: 16, subgroups: 8, work_filters: 2, work_height: 4, work_width: 2, whole_kernels: true, unroll: 16}
  cpu:
    values:
      subgroup_items: [1, 2, 4, 16]
      subgroups: [8, 16, 32, 64, 128]
      vector: [1, 8, 16]
      unroll: [1, 4, 8, 16, 32, 64]
    starts:
      - {subgroup_items: 4, subgroups: 64, work_height: 7, vector: 8, weights_per_entry: 2, unroll: 16}
      - {subgroup_items: 4, subgroups: 64, work_height: 4, work_width: 2, vector: 8, whole_kernels: true, unroll: 16}
      - {subgroup_items: 16, subgroups: 64, work_height: 7, weights_per_entry: 2, unroll: 32}
