"""A convolution to be computed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, Self

from autotune.common.errors import InputError, unknown
from autotune.problems.axis import Axis
from autotune.problems.epilogue import RESIDUAL
from autotune.problems.operand import MAX_ELEMENTS, Operand
from autotune.problems.prologue import AFFINE
from autotune.problems.tunable import Traits, Tunable

#: With PyTorch's meanings. Kernels know them by their places here.
PADDING_MODES = ("zeros", "reflect", "replicate", "circular")
#: The keys for the input's size. A 2-D layer has the last two.
SIZE_KEYS = ("depth", "height", "width")

Pair = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Problem(Tunable):
    """A convolution along two axes or three.

    Kernels see it as a batch of 2-D slices, which `height`, `width`, `padding` and the pairs describe.
    """

    transposed: ClassVar[bool] = False
    quantized: ClassVar[bool] = False
    #: Otherwise its Plans prepare the weights in each call, and that counts in their time.
    has_constant_weights: ClassVar[bool] = True

    batch: int = 1
    in_channels: int
    out_channels: int
    axes: tuple[Axis, ...]
    #: It becomes "zeros" where there is no padding.
    padding_mode: str = "zeros"
    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.padding_mode not in PADDING_MODES:
            raise unknown("padding_mode", self.padding_mode, PADDING_MODES)
        for key, value in self._sizes().items():
            least = int("padding" not in key)
            for number in value if isinstance(value, list) else [value]:
                if not least <= number <= MAX_ELEMENTS:
                    raise InputError(f"{key} must be from {least} to {MAX_ELEMENTS}, not {value}")
        for key in ("in_channels", "out_channels"):
            if getattr(self, key) % self.groups:
                raise InputError(f"groups ({self.groups}) must divide {key} ({getattr(self, key)})")
        self._check_kind()
        if self.pruned and not self.can_skip_zeros:
            raise InputError(f"a {self.kind} layer runs as a dense one; leave its sparsity out")
        padded = self.along("padded")
        if min(self.output_size) < 1:
            raise InputError(
                f"the kernel spans {by(self.along('span'))}, more than the padded input of {by(padded)}; "
                "add padding or use a larger input"
            )
        if max(padded) > MAX_ELEMENTS:
            raise InputError(f"the padded input is {by(padded)}, past {MAX_ELEMENTS}; use less padding")
        if not any(self.pads):
            object.__setattr__(self, "padding_mode", "zeros")

    def _check_kind(self) -> None:
        """Refuses what only this kind of convolution cannot have."""
        if self.layout == "nc4hw4" and len(self.axes) > 2:
            raise InputError("a 3-D layer's layout is nchw or nhwc, not nc4hw4")
        if reason := padding_refusal(self.padding_mode, self.pads, self.input_size):
            raise InputError(reason)

    @property
    def kind(self) -> str:
        """The kind of layer: "2-D", "3-D", "transposed" or "image"."""
        return f"{len(self.axes)}-D"

    @property
    def forward(self) -> "Problem":
        return self

    def along(self, member: str) -> tuple[int, ...]:
        """A member of `Axis`, such as "stride", for all axes."""
        return tuple(map(attrgetter(member), self.axes))

    def resized(self, *size: int, **changes: Any) -> Self:
        """The same layer on an input of another size."""
        return replace(self, axes=tuple(replace(a, size=n) for a, n in zip(self.axes, size, strict=True)), **changes)

    @cached_property
    def pads(self) -> tuple[int, ...]:
        """The padding before each axis, and then that after each."""
        return self.along("before") + self.along("after")

    @cached_property
    def input_size(self) -> tuple[int, ...]:
        return self.along("size")

    @cached_property
    def output_size(self) -> tuple[int, ...]:
        return self.along("outputs")

    @cached_property
    def z(self) -> Axis:
        """The depth axis, which in 2-D is one slice."""
        return (Axis(), *self.axes)[-3]

    @property
    def height(self) -> int:
        return self.axes[-2].size

    @property
    def width(self) -> int:
        return self.axes[-1].size

    @property
    def out_height(self) -> int:
        return self.output_size[-2]

    @property
    def out_width(self) -> int:
        return self.output_size[-1]

    def _pair(self, member: str) -> Pair:
        return getattr(self.axes[-2], member), getattr(self.axes[-1], member)

    @cached_property
    def kernel(self) -> Pair:
        return self._pair("kernel")

    @cached_property
    def stride(self) -> Pair:
        return self._pair("stride")

    @cached_property
    def dilation(self) -> Pair:
        return self._pair("dilation")

    @cached_property
    def span(self) -> Pair:
        return self._pair("span")

    @cached_property
    def padding(self) -> tuple[int, int, int, int]:
        """Top, left, bottom and right."""
        return *self._pair("before"), *self._pair("after")

    @property
    def output_padding(self) -> Pair:
        return 0, 0

    @property
    def pads_with_zeros(self) -> bool:
        return self.padding_mode == "zeros"

    @cached_property
    def slices(self) -> int:
        """The output's 2-D images over the whole batch, which is what kernels know as BATCH."""
        return self.batch * self.z.outputs

    @cached_property
    def pixels(self) -> int:
        """Output positions over the whole batch."""
        return self.batch * math.prod(self.output_size)

    @cached_property
    def group_channels(self) -> int:
        return self.in_channels // self.groups

    @cached_property
    def group_filters(self) -> int:
        return self.out_channels // self.groups

    @cached_property
    def taps(self) -> int:
        return math.prod(self.along("kernel"))

    @property
    def slice_taps(self) -> int:
        return math.prod(self.kernel)

    @cached_property
    def gemm_k(self) -> int:
        """The number of weights in a filter: K, if a forward convolution is seen as a GEMM."""
        return self.group_channels * self.taps

    @cached_property
    def flops(self) -> int:
        return 2 * self.pixels * self.out_channels * self.gemm_k

    @property
    def can_skip_zeros(self) -> bool:
        """Whether any sparse kernel serves this kind of layer."""
        return self.kind == "2-D"

    @cached_property
    def operands(self) -> Mapping[str, Operand]:
        stored_size = [self.pool.axis(size).outputs if self.pool else size for size in self.output_size]
        extents = (self.in_channels, *self.input_size), (self.out_channels, *stored_size)
        source, output = (
            Operand((self.batch, *own), self.dtype, self.layout, around, storage)
            for own, around, storage in zip(extents, self.tensor_channels, self.storages, strict=True)
        )
        affine = {AFFINE: self.prologue.operand(self.batch, self.in_channels)} if self.prologue else {}
        return (
            {
                "input": source,
                "weights": Operand(self.weights_shape, self.dtype),
                "bias": Operand((self.out_channels * (1 + ("bias" in self.gains)),), self.dtype),
                "output": output,
            }
            | ({RESIDUAL: output} if self.epilogue.residual else {})
            | affine
        )

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.operands["input"].shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.operands["output"].shape

    @property
    def weights_shape(self) -> tuple[int, ...]:
        return self.out_channels, self.group_channels, *self.along("kernel")

    @property
    def weights_axes(self) -> str:
        """What the numbers of `weights_shape` stand for."""
        return f"[K, C / groups, {', '.join('TRS'[-len(self.axes) :])}]"

    @cached_property
    def traits(self) -> Traits:
        """Its traits. In 3-D it counts as an image for each slice, with more channels for each tap along z."""
        kind = self.kernel, self.stride, self.dilation == (1, 1), self.groups == 1
        details = {"padding": (0.1, self.padding), "z": (0.1, self.axes[:-2]), "mode": (0.1, self.padding_mode)}
        return Traits(kind, self.pixels, self.out_width, self.gemm_k, self.group_filters, self.groups, details)

    def shape(self) -> dict[str, Any]:
        mode = {} if self.pads_with_zeros else {"padding_mode": self.padding_mode}
        return self._sizes() | mode | self.epilogue.fields()

    def _sizes(self) -> dict[str, Any]:
        return {
            **{"batch": self.batch, "in_channels": self.in_channels, "out_channels": self.out_channels},
            **size_fields(self.input_size),
            **{key: list(self.along(key)) for key in ("kernel", "stride", "dilation")},
            **{"padding": list(self.pads), "groups": self.groups},
        }

    def _words(self) -> dict[str, str]:
        """The parts of its description, each under a name. An empty one is left out."""
        stride, dilation, pads = self.along("stride"), self.along("dilation"), self.pads
        mode = "" if self.pads_with_zeros else f"{self.padding_mode} "
        return {
            "batch": f"batch {self.batch}",
            "channels": f"{self.in_channels} to {self.out_channels} channels",
            "input": f"{by(self.input_size)} input",
            "kernel": f"{by(self.along('kernel'))} kernel",
            "stride": f"stride {by(stride)}" * (max(stride) > 1),
            "dilation": f"dilation {by(dilation)}" * (max(dilation) > 1),
            "padding": f"{mode}padding {pads[0] if len(set(pads)) == 1 else by(pads)}" * any(pads),
            "output_padding": f"output padding {by(self.output_padding)}" * any(self.output_padding),
            "groups": f"{self.groups} groups" * (self.groups > 1),
            "sparsity": f"sparsity {self.sparsity}" * self.pruned,
            "prologue": str(self.prologue or ""),
            "epilogue": str(self.epilogue),
            "pool": str(self.pool or ""),
        }

    def __str__(self) -> str:
        return ", ".join(filter(None, self._words().values()))


def size_fields(size: Sequence[int]) -> dict[str, int]:
    """The keys for an input's size along two axes or three."""
    return dict(zip(SIZE_KEYS[-len(size) :], size, strict=True))


def padding_refusal(mode: str, padding: Sequence[int], size: Sequence[int]) -> str | None:
    """Why an input cannot be padded so. As in PyTorch, it is mirrored or repeated only once on each side."""
    spare = min(size[side % len(size)] - pad for side, pad in enumerate(padding))
    if mode == "reflect" and spare < 1:
        return f"reflect padding ({by(padding)}) must be less than the input's size ({by(size)})"
    if mode == "circular" and spare < 0:
        return f"circular padding ({by(padding)}) must be at most the input's size ({by(size)})"
    return None


def by(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))
