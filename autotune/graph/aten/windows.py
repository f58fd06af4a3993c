"""Pooling and resizing, as tables of the inputs that each output reads along each axis, and sampling."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from autotune.graph import sampling, taps
from autotune.graph.aten.call import Call, Translator, per_axis
from autotune.graph.expressions import INTEGERS
from autotune.graph.operations import Reduction, Taps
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


def _adaptive_pool(op: Call, x: View, size: Sequence[int], reduction: Reduction = "sum") -> View:
    axes = range(x.rank - len(size), x.rank)
    return op.builder.window(x, {axis: taps.adaptive(x.shape[axis], op.shape[axis]) for axis in axes}, reduction)


def _resize(
    op: Call, x: View, _: object, factors: Sequence[float] | None, mode: str, aligned: bool | None, __: object
) -> View:
    """`autotune::resize`, which is `interpolate`. The arithmetic is PyTorch's, so ties fall the same way."""
    if not mode.endswith(("nearest", "nearest-exact", "linear", "cubic")):
        raise Unsupported(f"its mode is {mode}")
    tables = {}
    for axis in range(2, x.rank):
        size, outputs = x.shape[axis], op.shape[axis]
        if size == outputs and (mode != "bicubic" or op.shape == x.shape):
            continue
        index = taps.places("asymmetric", size, outputs, 1)
        step = np.float32(1 / factors[axis - 2]) if factors else np.float32(size) / np.float32(outputs)
        sources = (
            index * (np.float32(size - 1) / np.float32(max(outputs - 1, 1))) if aligned else (index + 0.5) * step - 0.5
        )
        if mode.startswith("nearest"):
            tables[axis] = taps.nearest(size, (index + 0.5 * (mode == "nearest-exact")) * step)
        elif mode == "bicubic":
            tables[axis] = taps.filtered(size, sources, taps.CUBIC_SLOPE, 1, exclude_outside=False)
        else:
            tables[axis] = taps.linear(size, sources)
    if x.dtype in INTEGERS and x.dtype != op.dtype:
        x = op.builder.map(x, x.shape)
    return op.builder.window(x, tables) if tables else x


def _grid_sample(op: Call, x: View, grid: View, mode: int = 0, padding: int = 0, aligned: bool = True) -> View:
    names = ("linear", "nearest", "cubic")[mode], ("zeros", "border", "reflection")[padding]
    return sampling.grid_sample(op.builder, x, grid, *names, aligned)


WINDOWS: dict[str, Translator] = {
    **{f"max_pool{axes}d_with_indices": partial(_max_pool, axes) for axes in (2, 3)},
    **{f"avg_pool{axes}d": partial(_average_pool, axes) for axes in (2, 3)},
    **{f"_adaptive_avg_pool{axes}d": _adaptive_pool for axes in (2, 3)},
    **{f"adaptive_max_pool{axes}d": lambda op, x, size: [_adaptive_pool(op, x, size, "max")] for axes in (2, 3)},
    "autotune.resize": _resize,
    **dict.fromkeys(("grid_sampler_2d", "grid_sampler_3d", "cudnn_grid_sampler"), _grid_sample),
}
