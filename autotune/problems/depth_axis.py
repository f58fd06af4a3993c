"""The third axis of a 3-D convolution."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DepthAxis:
    """With its defaults it describes a 2-D convolution too, as one slice."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    #: The padding before the first slice, and after the last.
    front: int = 0
    back: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.front + self.size + self.back

    @property
    def outputs(self) -> int:
        return (self.padded - self.span) // self.stride + 1

    @property
    def is_pointwise(self) -> bool:
        """Whether each slice of the output reads only the same slice of the input."""
        return self == DepthAxis(self.size, dilation=self.dilation)

    @property
    def interior(self) -> range:
        """The outputs that see no padding."""
        return range(-(-self.front // self.stride), (self.size + self.front - self.span) // self.stride + 1)


ONE_SLICE = DepthAxis()
