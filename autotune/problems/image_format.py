"""What makes a layer an image filter, as `filter2d` runs it."""

from dataclasses import dataclass

from autotune.common.errors import unknown
from autotune.problems.precisions import IMAGE_TYPES

#: A work-item keeps a sum for each of the kernel's rows.
MAX_KERNEL_SIDE = 255
IMAGE_KEYS = ("image_type", "output_type", "separable")


@dataclass(frozen=True)
class ImageFormat:
    """All channels share one float32 kernel and one bias. An integer output is rounded to nearest, and saturates."""

    image_type: str
    output_type: str
    #: The weights are a column and then a row, whose product is the kernel.
    separable: bool = False

    def __post_init__(self) -> None:
        for key in ("image_type", "output_type"):
            if getattr(self, key) not in IMAGE_TYPES:
                raise unknown(key, getattr(self, key), IMAGE_TYPES)

    def __str__(self) -> str:
        output = "" if self.output_type == self.image_type else f" to {self.output_type}"
        return f"{'separable ' * self.separable}filter of a {self.image_type} image{output}"


def centred_padding(kernel: tuple[int, int]) -> tuple[int, int, int, int]:
    """It keeps the image's size. As in OpenCV, the centre of an even kernel is the later of its two middle taps."""
    rows, columns = kernel
    return rows // 2, columns // 2, (rows - 1) // 2, (columns - 1) // 2
