"""Kernels for CPUs, where a work-item stands for a core. See kernels/cpu/."""
