"""A tensor that a problem reads or writes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

#: A tensor in nc4hw4 is [N, ⌈C / 4⌉, H, W, 4]. Lanes past the last channel are ignored, and written as zeros.
LAYOUTS = ("nchw", "nhwc", "nc4hw4")
#: Kernels index with 32-bit signed integers.
MAX_ELEMENTS = 2**31 - 1
#: The bytes in the widest vector that a kernel needs aligned: see `slice_step`.
SLICE_ALIGNMENT = 16
#: Kernels move so few channels one at a time in any layout. More would lose their vectors in planes.
FEW_PLANES = 4


def slice_step(channels: int, dtype: str, layout: str) -> int:
    """The channels before a slice of so many, and all those of its tensor, must be multiples of this.

    Its vectors are then as aligned as in a tensor of its own. In NCHW they lie within a plane, so any channel will do.
    """
    return 1 if layout == "nchw" else math.gcd(channels, aligned_channels(dtype))


def aligned_channels(dtype: str) -> int:
    """Any slice may start after a multiple of so many channels."""
    return SLICE_ALIGNMENT // np.dtype(dtype).itemsize


def is_aligned(channels: int, dtype: str) -> bool:
    return channels % aligned_channels(dtype) == 0


@dataclass(frozen=True)
class Storage:
    """How an operand of a 2-D layer with one group is stored, where that is not as the layer says."""

    layout: str
    #: The layer's own type, or float32.
    dtype: str
    #: The factor of an NHWC layer's pixel shuffle. kernels/common/stored_index.h has the order of the channels.
    shuffle: int = 1
    #: An output in planes may be a part of a concatenation that is [N][channels][pixels], as a detector's result is.
    #: These count the other parts' channels, and their pixels in each plane, before its own and after them.
    other_channels: tuple[int, int] = (0, 0)
    other_pixels: tuple[int, int] = (0, 0)

    @property
    def is_part(self) -> bool:
        return any(self.other_channels + self.other_pixels)


@dataclass(frozen=True)
class Operand:
    #: The extents in the order of nchw, whatever the layout. That layout stores any number of them as they are.
    extents: tuple[int, ...]
    #: NumPy's name for its type.
    dtype: str
    layout: str = "nchw"
    #: If it is a slice of a wider tensor's channels, all the channels of that. The other members are of the slice.
    tensor_channels: int = 0
    #: If its tensor has another order or type. It then is no slice, and the other members are as the layer sees it.
    storage: Storage | None = None

    @cached_property
    def tensor(self) -> "Operand":
        """The tensor that it lies in. A pixel shuffle does not show in its extents."""
        if storage := self.storage:
            batch, channels, *_ = self.extents
            joined = batch, channels + sum(storage.other_channels), self.plane + sum(storage.other_pixels)
            return Operand(joined if storage.is_part else self.extents, storage.dtype, storage.layout)
        if not self.tensor_channels:
            return self
        return replace(self, extents=(self.extents[0], self.tensor_channels, *self.extents[2:]), tensor_channels=0)

    @property
    def run(self) -> int:
        """The adjacent elements that hold all its channels: a pixel's in nhwc, and otherwise an image's."""
        return self.extents[1] if self.layout == "nhwc" else self.elements // self.extents[0]

    @property
    def plane(self) -> int:
        """The pixels of an image."""
        return math.prod(self.extents[2:])

    @property
    def is_reordered(self) -> bool:
        """Whether its storage gives its elements other indices."""
        return self.storage is not None and self.storage != Storage(self.layout, self.storage.dtype)

    @property
    def keeps_vectors(self) -> bool:
        """Whether each aligned vector of up to eight elements in its own layout is one in its storage too."""
        if not (storage := self.storage):
            return True
        is_aligned = math.gcd(*storage.other_pixels) % math.gcd(8, self.plane) == 0
        return storage.layout == self.layout and storage.shuffle == 1 and is_aligned

    @property
    def is_scattered(self) -> bool:
        """Whether it is NHWC, and each of many channels is stored in a plane of its own."""
        return self.layout != self.tensor.layout and self.adjacent_channels == 1 and self.extents[1] > FEW_PLANES

    @property
    def adjacent_channels(self) -> int:
        """The length of the runs of a pixel's channels that are adjacent in its tensor."""
        shuffle = self.storage.shuffle if self.storage else 1
        return self.extents[1] // shuffle if self.tensor.layout == "nhwc" else shuffle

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
