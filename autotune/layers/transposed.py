"""Transposed layers as other tools describe them: by their output's size, or as a backward pass.

The functions take and give a layer's keys, whose pairs and four paddings are spelled out.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from autotune.common.errors import InputError
from autotune.layers.network import TRANSPOSED_3D, Unsupported
from autotune.problems.axis import Axis, TransposedAxis

Fields = Mapping[str, Any]


def _unpadded(fields: Fields, axis: int) -> tuple[int, int, int, int]:
    """The size, kernel, stride and dilation along an axis."""
    return fields[("height", "width")[axis]], fields["kernel"][axis], fields["stride"][axis], fields["dilation"][axis]


def with_output_size(fields: Fields, before: Sequence[int], outputs: Sequence[int]) -> dict[str, Any]:
    """The transposed layer that crops `before` rows and columns, and ends at that size.

    Where PyTorch could describe it, it gets the same padding, so that both have one entry in the database.
    """
    after, output_padding = [], []
    for axis in range(2):
        cropped = TransposedAxis(*_unpadded(fields, axis)).outputs - before[axis] - outputs[axis]
        limit = max(fields["stride"][axis], fields["dilation"][axis])
        if before[axis] < 0 or -cropped >= limit:
            raise Unsupported("its output reaches further than output padding can")
        after.append(before[axis] if 0 <= before[axis] - cropped < limit else max(cropped, 0))
        output_padding.append(after[-1] - cropped)
    return {**fields, "transposed": True, "padding": [*before, *after], "output_padding": output_padding}


def backward_data(fields: Fields) -> dict[str, Any]:
    """The layer that computes the gradient of a layer's input. It is transposed unless that layer is."""
    if "depth" in fields:
        raise Unsupported(TRANSPOSED_3D)
    padding, sizes = fields["padding"], (fields["height"], fields["width"])
    axes = [(*_unpadded(fields, axis), padding[axis], padding[2 + axis]) for axis in range(2)]
    swapped = {**fields, "in_channels": fields["out_channels"], "out_channels": fields["in_channels"]}
    if not fields.get("transposed"):
        height, width = (Axis(*axis).outputs for axis in axes)
        if min(height, width) < 1:
            raise InputError("the kernel spans more than the padded input; add padding or use a larger input")
        return with_output_size(swapped | {"height": height, "width": width}, padding[:2], sizes)
    more = fields["output_padding"]
    if any(extra >= stride for extra, stride in zip(more, fields["stride"], strict=True)):
        raise Unsupported("it crops its input")
    height, width = (TransposedAxis(*axis, extra).outputs for axis, extra in zip(axes, more, strict=True))
    return swapped | {"height": height, "width": width, "transposed": False, "output_padding": 0}
