"""Kernels for Mali, Adreno and PowerVR, and for the layout nc4hw4 on any device. See kernels/mobile/."""
