"""The library calls that run a convolution."""

from autotune.runtime.convolution import Conv2d, conv2d

__all__ = ["Conv2d", "conv2d"]
