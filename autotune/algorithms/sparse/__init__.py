"""Kernels that skip zero weights. They compress the weights on the device, so their Plans take any weights."""
