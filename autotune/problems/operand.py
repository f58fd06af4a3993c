"""A tensor that a problem reads or writes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

#: A tensor in nc4hw4 is [N, ⌈C / 4⌉, H, W, 4]. Lanes past the last channel are ignored, and written as zeros.
LAYOUTS = ("nchw", "nhwc", "nc4hw4")
#: Kernels index with 32-bit signed integers.
MAX_ELEMENTS = 2**31 - 1


@dataclass(frozen=True)
class Operand:
    #: The extents in the order of nchw, whatever the layout. That layout stores any number of them as they are.
    extents: tuple[int, ...]
    #: NumPy's name for its type.
    dtype: str
    layout: str = "nchw"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The extents as they lie in memory."""
        if self.layout == "nchw":
            return self.extents
        batch, channels, *size = self.extents
        return (batch, *size, channels) if self.layout == "nhwc" else (batch, -(-channels // 4), *size, 4)

    @cached_property
    def elements(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def bytes(self) -> int:
        return self.elements * np.dtype(self.dtype).itemsize
