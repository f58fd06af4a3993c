"""One spatial axis of a convolution."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Axis:
    """The input's size and the kernel's geometry along one axis. The defaults are a 2-D layer's depth."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    #: The padding at each end.
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        """The inputs that one output reaches over."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def outputs(self) -> int:
        return (self.padded - self.span) // self.stride + 1

    @property
    def is_pointwise(self) -> bool:
        """Whether each output reads only the input at its own place."""
        return self.kernel == self.stride == 1 and self.before == self.after == 0

    @property
    def interior(self) -> range:
        """The outputs that see no padding."""
        return range(-(-self.before // self.stride), (self.size + self.before - self.span) // self.stride + 1)

    def padded_to_same(self) -> Self:
        """Pads the axis so that it has an output for every `stride` inputs. An odd pad goes last."""
        return self._padded_by(max(0, (self.size - 1) // self.stride * self.stride + self.span - self.size))

    def _padded_by(self, total: int) -> Self:
        return replace(self, before=total // 2, after=total - total // 2)


@dataclass(frozen=True)
class TransposedAxis(Axis):
    """An axis of a transposed convolution, where the stride upsamples and the padding crops the output."""

    output_padding: int = 0

    @property
    def uncropped(self) -> int:
        return (self.size - 1) * self.stride + self.span + self.output_padding

    @property
    def outputs(self) -> int:
        return self.uncropped - self.before - self.after

    def padded_to_same(self) -> Self:
        """Crops or extends the output so that it has `stride` elements for each input."""
        excess = self.uncropped - self.size * self.stride
        return replace(self._padded_by(max(0, excess)), output_padding=self.output_padding - min(0, excess))
