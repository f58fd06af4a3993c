"""The library calls that run a convolution."""

from autotune.runtime.convolution import Conv2d, conv2d
from autotune.runtime.recording import record

__all__ = ["Conv2d", "conv2d", "record"]
