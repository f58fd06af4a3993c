"""From the arguments of PyTorch's convolution functions to a Problem."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.nn import functional

from autotune.common.errors import InputError
from autotune.layers.fields import problem_from
from autotune.layers.network import INTEGER, TRANSPOSED_3D
from autotune.problems.convolution import Problem, size_fields
from autotune.torch.settings import memory_format_of

#: The functions that we can stand in for, and the dimensions of their weights.
FUNCTIONS = {torch.conv1d: 3, torch.conv2d: 4, torch.conv3d: 5, torch.conv_transpose1d: 3, torch.conv_transpose2d: 4}
#: The forward ones, by their spatial axes.
FORWARD = {1: torch.conv1d, 2: torch.conv2d, 3: torch.conv3d}


class Geometry(NamedTuple):
    """In two dimensions or three, as the operator takes it: a 1-D convolution is one row."""

    stride: list[int]
    #: The amounts before each axis, and then those after: top, left, bottom, right.
    padding: list[int]
    dilation: list[int]
    groups: int
    #: Empty unless the convolution is transposed.
    output_padding: list[int]
    padding_mode: str = "zeros"

    def channels(self, weight: Sequence[Any]) -> tuple[Any, Any]:
        """Those of the input and of the output, from the weights' shape."""
        first, second = weight[0], weight[1] * self.groups
        return (first, second) if self.output_padding else (second, first)


def padded_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    """What a module with a `padding_mode` computes. The padding is as `functional.pad` takes it."""
    stride, padding, dilation, groups, mode = geometry
    return FORWARD[weight.dim() - 2](functional.pad(x, padding, mode), weight, bias, stride, 0, dilation, groups)


def can_absorb(geometry: Geometry, axes: int, padding: Sequence[Any]) -> bool:
    """Whether a convolution along that many axes can do what `functional.pad` did to its input."""
    is_plain = len(padding) <= 2 * axes and all(isinstance(side, int) and side >= 0 for side in padding)
    return is_plain and not geometry.output_padding and all(side == 0 for side in geometry.padding)


def with_padding(geometry: Geometry, padding: Sequence[Any], mode: str) -> Geometry:
    """See `can_absorb`."""
    sides = [*padding, 0, 0, 0, 0][: len(geometry.padding)]  # PyTorch lists pairs, from the last axis on.
    return geometry._replace(padding=sides[-2::-2] + sides[::-2], padding_mode=mode)


def padded_input(x: Tensor, problem: Problem) -> Tensor:
    padding, axes = problem.pads, len(problem.input_size)
    sides = [side for axis in reversed(range(axes)) for side in padding[axis::axes]]
    return functional.pad(x, sides, "constant" if problem.pads_with_zeros else problem.padding_mode)


def geometry_of_call(function: Any, kernel: Sequence[int], arguments: Sequence[Any]) -> Geometry:
    """From the arguments after the bias, in the order in which one of PyTorch's functions takes them."""
    if function is padded_convolution:
        stride, padding, dilation, groups, mode = arguments
        return with_padding(geometry_of(kernel, stride, 0, dilation, groups), padding, mode)
    if not is_transposed(function):
        return geometry_of(kernel, *arguments)
    stride, padding, output_padding, groups, dilation = arguments
    return geometry_of(kernel, stride, padding, dilation, groups, output_padding)


def geometry_of(
    kernel: Sequence[int], stride: Any, padding: Any, dilation: Any, groups: int, output_padding: Any = None
) -> Geometry:
    """Only a transposed convolution has an `output_padding`."""
    axes = len(kernel)
    steps, gaps = _per_axis(stride, axes, 1), _per_axis(dilation, axes, 1)
    more = [] if output_padding is None else _per_axis(output_padding, axes, 0)
    if not isinstance(padding, str):
        return Geometry(steps, _per_axis(padding, axes, 0) * 2, gaps, groups, more)
    taps = _per_axis(kernel, axes, 1)
    totals = [(taps[axis] - 1) * gap if padding == "same" else 0 for axis, gap in enumerate(gaps)]
    sides = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return Geometry(steps, sides, gaps, groups, more)


def _per_axis(value: Any, axes: int, height: int) -> list[int]:
    """A 1-D convolution gets a second axis, along which the value is `height`."""
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return [height, values[-1]] if axes == 1 else values * axes if len(values) == 1 else values


def as_images(x: Tensor, weight: Tensor) -> Tensor:
    """An input as [N, C, H, W] or [N, C, D, H, W], where it may have lacked a batch or a height."""
    batched = x if x.dim() == weight.dim() else x.unsqueeze(0)
    return batched.unsqueeze(2) if weight.dim() == 3 else batched


def layout_of(images: Tensor, weight: Tensor, padding_mode: str = "zeros") -> str:
    """The layout of PyTorch's own result: channels-last if either operand is, and never in one dimension."""
    # PyTorch's padded copy keeps the input's format only on a CPU, and not for circular padding.
    keeps_format = padding_mode == "zeros" or (images.is_cpu and padding_mode != "circular")
    operands = (images, weight) if keeps_format else (weight,)
    formats = [suggest_memory_format(operand) for operand in operands] if weight.dim() > 3 else []
    return "nhwc" if memory_format_of("nhwc", images.dim()) in formats else "nchw"


def output_shape(images: Sequence[Any], weight: Sequence[Any], geometry: Geometry) -> tuple[Any, ...]:
    """From the shapes of the operands, whose sizes may be symbols."""
    stride, padding, dilation, _, more, _ = geometry
    kernel, axes = _per_axis(weight[2:], len(weight) - 2, 1), len(stride)
    # At stride 1, a forward convolution shortens each axis by this much, and a transposed one lengthens it.
    lost = [(kernel[i] - 1) * dilation[i] - padding[i] - padding[axes + i] for i in range(axes)]
    if more:
        size = [(images[2 + i] - 1) * stride[i] + 1 + lost[i] + more[i] for i in range(axes)]
    else:
        size = [(images[2 + i] - lost[i] - 1) // stride[i] + 1 for i in range(axes)]
    return images[0], geometry.channels(weight)[1], *size


def problem_of(
    images: Sequence[int], weight: Sequence[int], geometry: Geometry, precision: str, layout: str
) -> Problem:
    """From the shapes of the operands."""
    batch, channels, *size = map(int, images)
    (taken, filters), kernel = map(int, geometry.channels(weight)), list(map(int, weight[2:]))
    if channels != taken:
        raise InputError(
            f"its input has {channels} channels, but its weights take {taken // geometry.groups} for each of "
            f"{geometry.groups} group(s)"
        )
    fields = {"batch": batch, "in_channels": channels, "out_channels": filters, **size_fields(size)}
    return problem_from(
        fields,
        kernel=_per_axis(kernel, len(kernel), 1),
        **{key: list(map(int, getattr(geometry, key))) for key in ("stride", "padding", "dilation")},
        padding_mode=geometry.padding_mode,
        groups=int(geometry.groups),
        transposed=bool(geometry.output_padding),
        output_padding=list(map(int, geometry.output_padding or [0])),
        precision=precision,
        layout=layout,
    )


def is_convolution(function: object) -> bool:
    name = getattr(function, "__name__", "")
    return "conv" in name and not any(word in name for word in ("convert", "pack"))


def is_transposed(function: Any) -> bool:
    return str(function.__name__).startswith("conv_transpose")


def refusal(function: Any) -> str | None:
    """Why no kernel of ours computes a convolution function, unless it is one of `FUNCTIONS` under any name."""
    if function.__name__.partition(".")[0] in (one.__name__ for one in FUNCTIONS) and "quantized" not in str(function):
        return None
    reasons = {"quantized": INTEGER, "transpose3d": TRANSPOSED_3D}
    other = f"it calls {function.__name__}, not conv1d, conv2d, conv3d or a transposed form"
    return next((reason for word, reason in reasons.items() if word in str(function)), other)


def autocast_type(tensor: Tensor) -> torch.dtype:
    """The type in which a convolution reads it."""
    kind = "cuda" if tensor.is_cuda else tensor.device.type
    if kind == "meta" or not torch.is_autocast_enabled(kind):
        return tensor.dtype
    is_cast = tensor.is_floating_point() and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if is_cast else tensor.dtype


def is_nvidia(device: torch.device) -> bool:
    """PyTorch calls AMD's cards "cuda" too."""
    return bool(device.type == "cuda" and torch.version.hip is None)


def allows_tf32(device: torch.device) -> bool:
    """Whether PyTorch's own float32 convolutions may use TF32 just now."""
    return is_nvidia(device) and torch.backends.cudnn.conv.fp32_precision == "tf32"
