"""The geometry of ONNX's convolutions, pooling, resizing and slicing, as ONNX Runtime has it.

ONNX's own shape inference gives other sizes for some of them, and which ones depends on its release.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from autotune.common.errors import InputError, unknown
from autotune.layers.network import TOO_MANY_AXES, TRANSPOSED_3D, Unsupported
from autotune.layers.onnx_file import attributes_of
from autotune.layers.transposed import with_output_size
from autotune.problems.convolution import size_fields

AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")

#: Gives a node's setting by its name as an attribute, its place as a constant input, and its default.
Setting = Callable[[str, int, Any], Any]


class Sliding(NamedTuple):
    """How a window slides along one axis."""

    size: int
    outputs: int
    kernel: int
    stride: int
    dilation: int
    padding: tuple[int, int]


def sliding(node: NodeProto, sizes: Sequence[int], kernel: Sequence[int] | None = None) -> list[Sliding]:
    """The spatial axes of a convolution with this `kernel`, or of a pooling, whose input has these sizes."""
    given, axes = attributes_of(node), len(sizes) - 2

    def listed(name: str, default: int, count: int = axes, least: int = 0) -> list[int]:
        values = given.get(name) or [default] * count
        if not isinstance(values, list) or len(values) != count or min(values, default=least) < least:
            raise InputError(f"{name} must be {count} number(s) of {least} or more, not {values!r:.60}")
        return values

    if (mode := given.get("auto_pad") or "NOTSET") not in AUTO_PADS:
        raise unknown("auto_pad", mode, AUTO_PADS)
    pads = listed("pads", 0, 2 * axes) if mode == "NOTSET" else [0] * 2 * axes
    strides, dilations = listed("strides", 1, least=1), listed("dilations", 1, least=1)
    found = []
    for axis, taps in enumerate(listed("kernel_shape", 0, least=1) if kernel is None else kernel):
        size, stride, before, after = sizes[2 + axis], strides[axis], pads[axis], pads[axes + axis]
        span = (taps - 1) * dilations[axis] + 1
        if node.op_type == "ConvTranspose":
            full = (size - 1) * stride + span + listed("output_padding", 0)[axis]
            outputs = full - before - after
            if given.get("output_shape") or mode.startswith("SAME"):
                # A kernel that is narrower than the stride leaves a SAME output short.
                outputs = given["output_shape"][axis - axes] if given.get("output_shape") else min(full, size * stride)
                before, after = _halves(max(0, full - outputs), mode)
        else:
            if mode.startswith("SAME"):
                # ONNX Runtime pads a pooling as if it were not dilated. Where the stride is longer than the kernel
                # it skips some inputs at the start, and for a convolution it rounds that another way.
                total = (-(-size // stride) - 1) * stride + (span if kernel else taps) - size
                before, after = _halves(total + bool(kernel and total < 0), mode)
            steps = (size + before + after - span) / stride
            outputs = 1 + (math.ceil(steps) if given.get("ceil_mode") else int(steps))
            if given.get("ceil_mode") and (outputs - 1) * stride >= size + before:
                outputs -= 1  # No window starts in the padding.
        found.append(Sliding(size, outputs, taps, stride, dilations[axis], (before, after)))
    return found


def _halves(total: int, mode: str) -> tuple[int, int]:
    before = int((total + (mode != "SAME_UPPER")) / 2)
    return before, total - before


def check_axes(node: NodeProto, axes: int) -> None:
    """Refuses a convolution with more spatial axes than our kernels have."""
    if axes > 3:
        raise Unsupported(TOO_MANY_AXES)
    if axes == 3 and node.op_type == "ConvTranspose":
        raise Unsupported(TRANSPOSED_3D)


def geometry(node: NodeProto, sizes: Sequence[int], filters: Sequence[int]) -> dict[str, Any]:
    """A convolution's keys in a layers file, given the sizes of its input and of its weights."""
    check_axes(node, len(sizes) - 2)
    if not 3 <= len(sizes) == len(filters):
        raise InputError(f"its input {sizes} does not go with its weights {filters}; check the input's shape")
    groups, transposed = attributes_of(node).get("group", 1), node.op_type == "ConvTranspose"
    if sizes[1] != (channels := filters[0] if transposed else filters[1] * groups):
        raise InputError(f"its input has {sizes[1]} channels, but its weights take {channels}; check the input's shape")
    row = [Sliding(1, 1, 1, 1, 1, (0, 0))] * (len(sizes) == 3)  # A 1-D convolution is one row.
    axes = *row, *sliding(node, sizes, filters[2:])
    size, outputs, kernel, stride, dilation, pads = map(list, zip(*axes, strict=True))
    before, after = np.maximum(pads, 0).T.tolist()
    fields = {"batch": sizes[0], "in_channels": channels, "out_channels": filters[0], **size_fields(size)}
    fields |= {"kernel": kernel, "groups": groups, "stride": stride, "dilation": dilation, "padding": before + after}
    return with_output_size(fields | {"out_channels": filters[1] * groups}, before, outputs) if transposed else fields


def resizing(
    attributes: Mapping[str, Any], setting: Setting, opset: int, sizes: Sequence[int]
) -> tuple[list[int], list[float]]:
    """The output's sizes and the scales, along every axis. The arithmetic is float32, so that 20 × 0.7 is 14."""
    axes, given = list(attributes.get("axes") or range(len(sizes))), np.array(sizes, np.float32)
    scales, outputs = np.ones_like(given), np.array(sizes, object)
    if listed := setting("scales", 1 if opset < 11 else 2, None):
        scales[axes] = listed
        outputs[axes] = (scales * given)[axes]
    else:
        outputs[axes] = setting("sizes", 3, None)
        scales = outputs.astype(np.float32) / given
        if (policy := attributes.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
            axes = [axis for axis in axes if axis >= 0]  # Under a policy, ONNX Runtime leaves the others as they are.
            chosen = (min if policy == "not_larger" else max)(scales[axes], default=1)
            scales[:], outputs[:] = 1, sizes
            scales[axes] = chosen
            outputs[axes] = (scales * given)[axes].astype(float) + 0.5
    return list(map(int, outputs)), scales.tolist()


def slicing(setting: Setting, sizes: Sequence[int]) -> list[range]:
    """The indices that a Slice keeps, along every axis."""
    starts, ends, kept = setting("starts", 1, None), setting("ends", 2, None), list(map(range, sizes))
    axes, steps = setting("axes", 3, None) or range(len(starts)), setting("steps", 4, None) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # The largest integer stands for the end in either direction.
        kept[axis] = kept[axis][max(start, -sizes[axis]) : None if end in (2**31 - 1, 2**63 - 1) else end : step]
    return kept
