"""Pooling and resizing, as tables of the inputs that each output reads along each axis."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from autotune.graph import taps
from autotune.graph.aten.call import Call, Translator, per_axis
from autotune.graph.operations import Taps
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported


def _pooling(axes: int, op: Call, x: View, *settings: Any, count_padding: bool = False) -> dict[int, Taps]:
    """`settings` are the kernel, the stride, the dilation and the padding."""
    kernel, stride, *rest = settings
    along = zip(
        range(x.rank - axes, x.rank), *(per_axis(one, axes) for one in (kernel, stride or kernel, *rest)), strict=True
    )
    return {
        axis: taps.pooling(x.shape[axis], op.shape[axis], size, step, gap, (pad, pad), count_padding=count_padding)
        for axis, size, step, gap, pad in along
    }


def _max_pool(
    axes: int, op: Call, x: View, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, _: bool = False
) -> list[View]:
    return [op.builder.window(x, _pooling(axes, op, x, kernel, stride, dilation, padding), "max")]


def _average_pool(
    axes: int,
    op: Call,
    x: View,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    _: bool = False,
    count_padding: bool = True,
) -> View:
    return op.builder.window(x, _pooling(axes, op, x, kernel, stride, 1, padding, count_padding=count_padding))


def _adaptive_pool(op: Call, x: View, size: Sequence[int]) -> View:
    axes = range(x.rank - len(size), x.rank)
    return op.builder.window(x, {axis: taps.adaptive(x.shape[axis], op.shape[axis]) for axis in axes})


def _resize(
    op: Call, x: View, _: object, factors: Sequence[float] | None, mode: str, aligned: bool | None, __: object
) -> View:
    """`autotune::resize`, which is `interpolate`. The arithmetic is PyTorch's, so ties fall the same way."""
    if not mode.endswith(("nearest", "nearest-exact", "linear")):
        raise Unsupported(f"its mode is {mode}")
    tables = {}
    for axis in range(2, x.rank):
        if (size := x.shape[axis]) == (outputs := op.shape[axis]):
            continue
        index = taps.places("asymmetric", size, outputs, 1)
        step = np.float32(1 / factors[axis - 2]) if factors else np.float32(size) / np.float32(outputs)
        if not mode.endswith("linear"):
            tables[axis] = taps.nearest(size, (index + 0.5 * (mode == "nearest-exact")) * step)
        elif aligned:
            tables[axis] = taps.linear(size, index * (np.float32(size - 1) / np.float32(max(outputs - 1, 1))))
        else:
            tables[axis] = taps.linear(size, (index + 0.5) * step - 0.5)
    return op.builder.window(x, tables) if tables else x


WINDOWS: dict[str, Translator] = {
    **{f"max_pool{axes}d_with_indices": partial(_max_pool, axes) for axes in (2, 3)},
    **{f"avg_pool{axes}d": partial(_average_pool, axes) for axes in (2, 3)},
    **{f"_adaptive_avg_pool{axes}d": _adaptive_pool for axes in (2, 3)},
    "autotune.resize": _resize,
}
