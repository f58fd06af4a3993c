"""A convolution to be computed, and the limits that a caller puts on how."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from autotune.common.errors import InputError, unknown
from autotune.problems.depth_axis import ONE_SLICE, DepthAxis
from autotune.problems.epilogue import PLAIN, Epilogue
from autotune.problems.image_format import MAX_KERNEL_SIDE, ImageFormat, centred_padding
from autotune.problems.precisions import PRECISIONS, Precision

BUDGETS = {name: precision.budget for name, precision in PRECISIONS.items()}
#: A tensor in nc4hw4 is [N, ⌈C / 4⌉, H, W, 4]. Lanes past the last channel are ignored, and written as zeros.
LAYOUTS = ("nchw", "nhwc", "nc4hw4")
DENSE = "dense"
#: With PyTorch's meanings. Kernels know them by their places here.
PADDING_MODES = ("zeros", "reflect", "replicate", "circular")
#: Kernels index with 32-bit signed integers.
MAX_ELEMENTS = 2**31 - 1

SHAPE_KEYS = (
    *("batch", "in_channels", "out_channels", "height", "width"),
    *("kernel", "stride", "dilation", "padding", "groups"),
)

#: A shape has these only where they apply, so that the ids of stored problems stay as they are.
TRANSPOSED_KEYS = ("transposed", "output_padding")
#: Kernels multiply two numbers below a transposed convolution's stride.
MAX_TRANSPOSED_STRIDE = 2**15

Pair = tuple[int, int]


class Spatial(NamedTuple):
    """Along two axes or three. The padding has all the amounts before, and then all those after."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A convolution. Pairs are (height, width); padding is (top, left, bottom, right)."""

    batch: int = 1
    in_channels: int
    out_channels: int
    height: int
    width: int
    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    #: It becomes "zeros" where there is no padding.
    padding_mode: str = "zeros"
    groups: int = 1
    #: As PyTorch's `ConvTranspose2d`: the stride upsamples, and the padding crops the output.
    transposed: bool = False
    output_padding: Pair = (0, 0)
    #: Makes it 3-D. The other sizes then describe one slice, and `spatial` gives them for all three axes.
    depth_axis: DepthAxis | None = None
    #: Makes it an image filter: a depthwise layer in NHWC that keeps the size, and has types and weights of its own.
    image: ImageFormat | None = None
    #: What is fused after the sums. A problem with another than the plain one is a variant of the plain layer.
    epilogue: Epilogue = PLAIN
    precision: str = "fp32"
    layout: str = "nchw"
    #: The class of its zero weights, such as "0.9 kernels": see layers/pruning.py.
    sparsity: str = DENSE
    #: A bit for each real weight, set unless it is zero. Without them, the class is tuned on a random pattern.
    pattern: bytes = field(default=b"", compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.precision not in tuple(BUDGETS):
            raise unknown("precision", self.precision, BUDGETS)
        if self.layout not in LAYOUTS:
            raise unknown("layout", self.layout, LAYOUTS)
        if self.padding_mode not in PADDING_MODES:
            raise unknown("padding_mode", self.padding_mode, PADDING_MODES)
        for key, value in self._sizes().items():
            numbers, least = value if isinstance(value, list) else [value], int("padding" not in key)
            if min(numbers) < least or max(numbers) > MAX_ELEMENTS:
                raise InputError(f"{key} must be from {least} to {MAX_ELEMENTS}, not {value}")
        for key in ("in_channels", "out_channels"):
            if getattr(self, key) % self.groups:
                raise InputError(f"groups ({self.groups}) must divide {key} ({getattr(self, key)})")
        if self.depth_axis:
            self._check_3d()
        if self.image:
            self._check_image_filter()
        if self.transposed:
            self._check_transposed()
        elif any(self.output_padding):
            raise InputError("output_padding is for transposed layers; add transposed: true, or leave it out")
        span, padded = self._with_depth(self.z.span, self.span), self._with_depth(self.z.padded, self.padded)
        if min(self.output_size) < 1:
            raise InputError(
                f"the kernel spans {_by(span)}, more than the padded input of {_by(padded)}; "
                "add padding or use a larger input"
            )
        if max(padded) > MAX_ELEMENTS:
            raise InputError(f"the padded input is {_by(padded)}, past {MAX_ELEMENTS}; use less padding")
        if not any(self.spatial.padding):
            object.__setattr__(self, "padding_mode", "zeros")
        if not self.image and (reason := padding_refusal(self.padding_mode, self.spatial.padding, self.input_size)):
            raise InputError(reason)

    def _check_3d(self) -> None:
        if self.transposed or self.image:
            raise InputError(f"{'an image filter' if self.image else 'a transposed layer'} is 2-D; leave depth out")
        if self.layout == "nc4hw4":
            raise InputError("a 3-D layer's layout is nchw or nhwc, not nc4hw4")
        if self.pruned:
            raise InputError("a 3-D layer runs as a dense one; leave its sparsity out")

    def _check_image_filter(self) -> None:
        fixed = {"out_channels": self.in_channels, "groups": self.in_channels, "stride": (1, 1), "dilation": (1, 1)}
        fixed |= {"padding": centred_padding(self.kernel)}
        kind = {"transposed": False, "precision": "fp32", "layout": "nhwc", "sparsity": DENSE}
        for key, value in (fixed | kind).items():
            if getattr(self, key) != value:
                raise InputError(f"an image filter's {key} is {value}, not {getattr(self, key)}; leave it out")
        if self.epilogue != PLAIN:
            raise InputError("an image filter has no activation and no residual; leave them out")
        if max(self.kernel) > MAX_KERNEL_SIDE:
            raise InputError(f"an image filter has at most {MAX_KERNEL_SIDE} taps on a side, not {_by(self.kernel)}")

    def _check_transposed(self) -> None:
        if not self.pads_with_zeros:
            raise InputError("a transposed layer's padding only crops its output; leave padding_mode out")
        if any(more >= max(both) for more, *both in zip(self.output_padding, self.stride, self.dilation, strict=True)):
            raise InputError(
                f"output_padding ({_by(self.output_padding)}) must be less than the stride ({_by(self.stride)}) "
                f"or the dilation ({_by(self.dilation)})"
            )
        if max(self.stride) > MAX_TRANSPOSED_STRIDE:
            raise InputError(f"a transposed layer's stride is at most {MAX_TRANSPOSED_STRIDE}, not {_by(self.stride)}")
        if max(self._uncropped) > MAX_ELEMENTS:
            raise InputError(f"the output is {_by(self._uncropped)} before cropping, past {MAX_ELEMENTS}")
        if self.out_height < 1 or self.out_width < 1:
            raise InputError(f"the padding crops all of the {_by(self._uncropped)} output; use less padding")
        if self.pruned:
            raise InputError("a transposed layer runs as a dense one; leave its sparsity out")

    @property
    def _uncropped(self) -> Pair:
        """A transposed convolution's output, before its padding is taken off."""
        axes = zip((self.height, self.width), self.stride, self.span, self.output_padding, strict=True)
        rows, columns = ((size - 1) * stride + span + more for size, stride, span, more in axes)
        return rows, columns

    def _outputs(self, axis: int) -> int:
        if self.transposed:
            return self._uncropped[axis] - self.padding[axis] - self.padding[2 + axis]
        return (self.padded[axis] - self.span[axis]) // self.stride[axis] + 1

    def _with_depth(self, along_depth: int, pair: tuple[int, ...]) -> tuple[int, ...]:
        return (along_depth, *pair) if self.depth_axis else pair

    @cached_property
    def z(self) -> DepthAxis:
        """The depth axis, which in 2-D is one slice."""
        return self.depth_axis or ONE_SLICE

    @cached_property
    def spatial(self) -> Spatial:
        z = self.z
        return Spatial(
            self._with_depth(z.kernel, self.kernel),
            self._with_depth(z.stride, self.stride),
            self._with_depth(z.dilation, self.dilation),
            self._with_depth(z.front, self.padding[:2]) + self._with_depth(z.back, self.padding[2:]),
        )

    @property
    def input_size(self) -> tuple[int, ...]:
        return self._with_depth(self.z.size, (self.height, self.width))

    @property
    def output_size(self) -> tuple[int, ...]:
        return self._with_depth(self.z.outputs, (self.out_height, self.out_width))

    @cached_property
    def slices(self) -> int:
        """The output's 2-D images over the whole batch, which is what kernels know as BATCH."""
        return self.batch * self.z.outputs

    @property
    def pads_with_zeros(self) -> bool:
        return self.padding_mode == "zeros"

    @property
    def padded(self) -> Pair:
        top, left, bottom, right = self.padding
        return self.height + top + bottom, self.width + left + right

    @cached_property
    def span(self) -> Pair:
        """The rows and columns of input that one output reaches over."""
        return (self.kernel[0] - 1) * self.dilation[0] + 1, (self.kernel[1] - 1) * self.dilation[1] + 1

    @cached_property
    def out_height(self) -> int:
        return self._outputs(0)

    @cached_property
    def out_width(self) -> int:
        return self._outputs(1)

    @cached_property
    def group_channels(self) -> int:
        return self.in_channels // self.groups

    @cached_property
    def group_filters(self) -> int:
        return self.out_channels // self.groups

    @cached_property
    def taps(self) -> int:
        return self.z.kernel * self.slice_taps

    @property
    def slice_taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    @cached_property
    def depth(self) -> int:
        """The number of weights in a filter: K, if a forward convolution is seen as a GEMM. A volume's is `z.size`."""
        return self.group_channels * self.taps

    @cached_property
    def pixels(self) -> int:
        """Output positions over the whole batch."""
        return self.slices * self.out_height * self.out_width

    @cached_property
    def flops(self) -> int:
        """The operations of the textbook algorithm."""
        if self.image:
            return 2 * self.elements["output"] * self.elements["weights"]
        pixels = self.batch * self.height * self.width if self.transposed else self.pixels
        return 2 * pixels * self.out_channels * self.depth

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self._in_layout(self.in_channels, self.input_size)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self._in_layout(self.out_channels, self.output_size)

    @property
    def weights_shape(self) -> tuple[int, ...]:
        if self.image:
            return (sum(self.kernel),) if self.image.separable else self.kernel
        if self.transposed:
            return self.in_channels, self.group_filters, *self.kernel
        return self.out_channels, self.group_channels, *self.spatial.kernel

    @cached_property
    def elements(self) -> dict[str, int]:
        """The number of elements in each of the caller's tensors."""
        return {
            "input": math.prod(self.input_shape),
            "weights": math.prod(self.weights_shape),
            "bias": 1 if self.image else self.out_channels,
            "output": math.prod(self.output_shape),
        }

    def type_of(self, tensor: str) -> str:
        """NumPy's name for the type of one of the caller's tensors. It is `dtype`, but for an image's."""
        images = {"input": self.image.image_type, "output": self.image.output_type} if self.image else {}
        return images.get(tensor, self.dtype)

    def bytes_of(self, tensor: str) -> int:
        return self.elements[tensor] * np.dtype(self.type_of(tensor)).itemsize

    @cached_property
    def number_type(self) -> Precision:
        return PRECISIONS[self.precision]

    @cached_property
    def element_bytes(self) -> int:
        return self.number_type.storage_bytes

    @cached_property
    def dtype(self) -> str:
        return self.number_type.storage

    @property
    def pruned(self) -> bool:
        return self.sparsity != DENSE

    @property
    def can_skip_zeros(self) -> bool:
        """Whether any sparse kernel serves this kind of layer."""
        return not (self.transposed or self.image or self.depth_axis)

    @property
    def dense(self) -> "Problem":
        """The same layer without zeros."""
        return replace(self, sparsity=DENSE, pattern=b"") if self.pruned else self

    @property
    def plain(self) -> "Problem":
        """The same layer with nothing fused into it."""
        return self if self.epilogue == PLAIN else replace(self, epilogue=PLAIN)

    @property
    def density(self) -> float:
        """The share of the weights that are not zero, as its class has it."""
        return 1 - float(self.sparsity.split()[0]) if self.pruned else 1.0

    def _in_layout(self, channels: int, size: tuple[int, ...]) -> tuple[int, ...]:
        if self.layout == "nc4hw4":
            return self.batch, -(-channels // 4), *size, 4
        if self.layout == "nhwc":
            return self.batch, *size, channels
        return self.batch, channels, *size

    def shape(self) -> dict[str, Any]:
        """The sizes, and any padding mode, image format and fusions, as JSON and layers files spell them."""
        mode = {} if self.pads_with_zeros else {"padding_mode": self.padding_mode}
        return self._sizes() | mode | (asdict(self.image) if self.image else {}) | self.epilogue.fields()

    def _sizes(self) -> dict[str, Any]:
        values = {key: getattr(self, key) for key in SHAPE_KEYS + TRANSPOSED_KEYS * self.transposed}
        if self.depth_axis:
            channels = {key: values[key] for key in SHAPE_KEYS[: SHAPE_KEYS.index("height")]}
            values = channels | {"depth": self.z.size} | values | self.spatial._asdict()
        return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}

    def __str__(self) -> str:
        kernel, stride, dilation, padding = self.spatial
        words = [
            f"batch {self.batch}",
            *([str(self.image)] if self.image else []),
            f"{self.in_channels} to {self.out_channels} channels",
            f"{_by(self.input_size)} input",
            f"{_by(kernel)} kernel",
            *["transposed"] * self.transposed,
        ]
        if max(stride) > 1:
            words.append(f"stride {_by(stride)}")
        if max(dilation) > 1:
            words.append(f"dilation {_by(dilation)}")
        if any(padding):
            mode = "" if self.pads_with_zeros else f"{self.padding_mode} "
            words.append(f"{mode}padding {padding[0] if len(set(padding)) == 1 else _by(padding)}")
        if any(self.output_padding):
            words.append(f"output padding {_by(self.output_padding)}")
        if self.groups > 1 and not self.image:
            words.append(f"{self.groups} groups")
        if self.pruned:
            words.append(f"sparsity {self.sparsity}")
        return ", ".join([*words, *(f"{key} {value}" for key, value in self.epilogue.fields().items())])


def padding_refusal(mode: str, padding: Sequence[int], size: Sequence[int]) -> str | None:
    """As in PyTorch, the input is mirrored or repeated only once on each side."""
    spare = min(size[side % len(size)] - pad for side, pad in enumerate(padding))
    if mode == "reflect" and spare < 1:
        return f"reflect padding ({_by(padding)}) must be less than the input's size ({_by(size)})"
    if mode == "circular" and spare < 0:
        return f"circular padding ({_by(padding)}) must be at most the input's size ({_by(size)})"
    return None


def _by(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


@dataclass(frozen=True)
class Limits:
    """What a caller will accept. `None` leaves the workspace free, and the error at its budget."""

    max_workspace: float | None = None
    max_error: float | None = None
    #: Only kernels in standard OpenCL C, and so none that use a vendor's matrix unit.
    portable: bool = False

    def __post_init__(self) -> None:
        workspace, error = self.max_workspace, self.max_error
        if workspace is not None and not (isinstance(workspace, Real) and workspace >= 0):
            raise InputError(f"max_workspace must be a number of bytes, 0 or more, not {workspace!r}")
        if error is not None and not (isinstance(error, Real) and error > 0):
            raise InputError(f"max_error must be a number above 0, not {error!r}")

    def error_budget(self, problem: Problem) -> float:
        budget = BUDGETS[problem.precision]
        if self.max_error is not None and self.max_error > budget:
            raise InputError(
                f"max_error can only tighten the {problem.precision} budget; give {budget:g} or less, "
                f"not {self.max_error:g}"
            )
        return self.max_error or budget

    def allow(self, workspace_bytes: int, error: float = 0.0) -> bool:
        return (self.max_workspace is None or workspace_bytes <= self.max_workspace) and (
            self.max_error is None or error <= self.max_error
        )
