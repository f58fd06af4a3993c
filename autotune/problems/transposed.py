"""A transposed convolution, as PyTorch's `ConvTranspose2d` computes it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from autotune.common.errors import InputError
from autotune.problems.convolution import Pair, Problem, by
from autotune.problems.operand import MAX_ELEMENTS
from autotune.problems.phases import phases_of
from autotune.problems.tunable import Traits

#: Kernels multiply two numbers below the stride.
MAX_STRIDE = 2**15


@dataclass(frozen=True, kw_only=True)
class TransposedProblem(Problem):
    """A transposed convolution. Each of its two axes is a `TransposedAxis`."""

    transposed = True
    kind = "transposed"
    weights_axes = "[C, K / groups, R, S]"

    def _check_kind(self) -> None:
        if not self.pads_with_zeros:
            raise InputError("a transposed layer's padding only crops its output; leave padding_mode out")
        if any(more >= max(both) for more, *both in zip(self.output_padding, self.stride, self.dilation, strict=True)):
            raise InputError(
                f"output_padding ({by(self.output_padding)}) must be less than the stride ({by(self.stride)}) "
                f"or the dilation ({by(self.dilation)})"
            )
        if max(self.stride) > MAX_STRIDE:
            raise InputError(f"a transposed layer's stride is at most {MAX_STRIDE}, not {by(self.stride)}")
        if max(uncropped := self.along("uncropped")) > MAX_ELEMENTS:
            raise InputError(f"the output is {by(uncropped)} before cropping, past {MAX_ELEMENTS}")
        if min(self.output_size) < 1:
            raise InputError(f"the padding crops all of the {by(uncropped)} output; use less padding")

    @property
    def forward(self) -> Problem:
        """The forward convolution of its longest phases."""
        return phases_of(self)[0].forward

    @property
    def output_padding(self) -> Pair:
        return self._pair("output_padding")

    @property
    def weights_shape(self) -> tuple[int, ...]:
        return self.in_channels, self.group_filters, *self.kernel

    @cached_property
    def flops(self) -> int:
        return 2 * self.batch * self.height * self.width * self.out_channels * self.gemm_k

    @cached_property
    def traits(self) -> Traits:
        """The traits of its forward convolution, so that the winners of forward layers serve it too."""
        traits = self.forward.traits
        return traits._replace(details={**traits.details, "upsampling": (0.5, (self.kernel, self.stride))})

    def _sizes(self) -> dict[str, Any]:
        return super()._sizes() | {"transposed": True, "output_padding": list(self.output_padding)}

    def _words(self) -> dict[str, str]:
        return super()._words() | {"kernel": f"{by(self.kernel)} kernel, transposed"}
