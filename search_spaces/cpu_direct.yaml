# `autotune spaces` explains the parameters, and docs/reference/search.md this format.
cpu_direct:
  values:
    vector: [4, 8, 16]
    work_filters: [2, 3, 4, 6, 8]
    work_vectors: [2, 3, 4, 6, 8]
    patch_kib: [16, 32, 64, 128, 256]
    waves: [1, 4]
  starts:
    - {vector: 16}
    - {vector: 8, work_filters: 6, patch_kib: 64}
