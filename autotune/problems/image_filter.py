"""An image filter, as `filter2d` runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from autotune.common.errors import InputError, unknown
from autotune.problems.convolution import Problem, by
from autotune.problems.epilogue import PLAIN
from autotune.problems.operand import Operand
from autotune.problems.precisions import IMAGE_TYPES
from autotune.problems.tunable import DENSE, Traits

#: A work-item keeps a sum for each of the kernel's rows.
MAX_KERNEL_SIDE = 255
IMAGE_KEYS = ("image_type", "output_type", "separable")


@dataclass(frozen=True, kw_only=True)
class ImageProblem(Problem):
    """A depthwise layer in NHWC that keeps the size, and whose channels share one float32 kernel and one bias."""

    kind = "image"
    weights_axes = "[R, S], or [R + S] if it is separable"

    image_type: str
    #: An integer output is rounded to nearest, and saturates.
    output_type: str
    #: The weights are a column and then a row, whose product is the kernel.
    separable: bool = False

    def _check_kind(self) -> None:
        for key in ("image_type", "output_type"):
            if getattr(self, key) not in IMAGE_TYPES:
                raise unknown(key, getattr(self, key), IMAGE_TYPES)
        fixed = {"out_channels": self.in_channels, "groups": self.in_channels, "stride": (1, 1), "dilation": (1, 1)}
        fixed |= {"padding": centred_padding(self.kernel), "precision": "fp32", "layout": "nhwc", "sparsity": DENSE}
        for key, value in fixed.items():
            if getattr(self, key) != value:
                raise InputError(f"an image filter's {key} is {value}, not {getattr(self, key)}; leave it out")
        if self.epilogue != PLAIN:
            raise InputError("an image filter has no activation and no residual; leave them out")
        if max(self.kernel) > MAX_KERNEL_SIDE:
            raise InputError(f"an image filter has at most {MAX_KERNEL_SIDE} taps on a side, not {by(self.kernel)}")

    @property
    def weights_shape(self) -> tuple[int, ...]:
        return (sum(self.kernel),) if self.separable else self.kernel

    @cached_property
    def operands(self) -> Mapping[str, Operand]:
        image = Operand((self.batch, self.in_channels, *self.input_size), self.image_type, self.layout)
        weights, bias = Operand(self.weights_shape, self.dtype), Operand((1,), self.dtype)
        return {"input": image, "weights": weights, "bias": bias, "output": replace(image, dtype=self.output_type)}

    @cached_property
    def flops(self) -> int:
        return 2 * self.elements["output"] * self.elements["weights"]

    @cached_property
    def traits(self) -> Traits:
        traits, form = super().traits, (self.image_type, self.output_type, self.separable)
        return traits._replace(kind=(*traits.kind, self.separable), details={**traits.details, "image": (2.0, form)})

    def shape(self) -> dict[str, Any]:
        return super().shape() | {key: getattr(self, key) for key in IMAGE_KEYS}

    def _words(self) -> dict[str, str]:
        output = "" if self.output_type == self.image_type else f" to {self.output_type}"
        what = f"{'separable ' * self.separable}filter of a {self.image_type} image{output}"
        return super()._words() | {"batch": f"batch {self.batch}, {what}", "groups": ""}


def centred_padding(kernel: Sequence[int]) -> tuple[int, ...]:
    """The padding that keeps an image's size. As in OpenCV, an even kernel's centre is the later of its middle taps."""
    return *(taps // 2 for taps in kernel), *((taps - 1) // 2 for taps in kernel)
