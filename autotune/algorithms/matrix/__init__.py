"""The algorithms that multiply on tensor cores. See kernels/matrix."""
