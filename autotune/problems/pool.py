"""Max pooling of a convolution's outputs before they are stored. See kernels/common/pool.h."""

from dataclasses import dataclass

from autotune.problems.axis import Axis

STRIDE = 2


@dataclass(frozen=True)
class Pool:
    """A square window at a stride of 2. Its padding lies on all four sides, and takes no part in a maximum."""

    kernel: int
    padding: int

    def axis(self, size: int) -> Axis:
        """The pooling of that many of the convolution's outputs."""
        return Axis(size, self.kernel, STRIDE, 1, self.padding, self.padding)

    def span(self, pooled: int) -> int:
        """The convolution's outputs under that many pooled ones."""
        return (pooled - 1) * STRIDE + self.kernel

    def __str__(self) -> str:
        return f"{self.kernel}x{self.kernel} max pooling"
