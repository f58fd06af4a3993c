"""Operators that only move elements, or make constants. Most of them make a view, and so cost nothing."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autotune.graph import formulas, indexing
from autotune.graph.aten.call import Call, Translator
from autotune.graph.builder import EMPTY
from autotune.graph.expressions import INTEGERS
from autotune.graph.operations import Taps
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported


def _reshape(op: Call, x: View, *_: object) -> View:
    return op.builder.reshape(x, op.shape)


def _transpose(op: Call, x: View, first: int = 0, second: int = -1) -> View:
    axes = list(range(x.rank))
    axes[first], axes[second] = axes[second], axes[first]
    return x.transposed(axes)


def _slice(op: Call, x: View, axis: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> View:
    kept, unpadded = range(x.shape[axis])[start:end:step], op.builder.unpadded(x)
    return unpadded if kept == range(unpadded.shape[axis]) != range(x.shape[axis]) else x.sliced(axis, kept)


def _select(op: Call, x: View, axis: int, index: int) -> View:
    return _reshape(op, _slice(op, x, axis, index, index + 1 or None))


def _split(op: Call, x: View, sizes: int | Sequence[int], axis: int = 0) -> list[View]:
    starts = range(0, x.shape[axis], sizes) if isinstance(sizes, int) else [0, *itertools.accumulate(sizes[:-1])]
    return [_slice(op, x, axis, start, end) for start, end in itertools.pairwise([*starts, x.shape[axis]])]


def _stack(op: Call, parts: Sequence[View], axis: int = 0) -> View:
    shape = list(op.shape)
    shape[axis] = 1
    return op.builder.concatenate([op.builder.reshape(part, shape) for part in parts], axis)


def _flip(op: Call, x: View, axes: Sequence[int]) -> View:
    for axis in axes:
        x = x.sliced(axis, range(x.shape[axis])[::-1])
    return x


def _unfold(op: Call, x: View, axis: int, size: int, step: int) -> View:
    starts = x.sliced(axis, range(0, x.shape[axis] - size + 1, step))
    return replace(starts, shape=op.shape, strides=(*starts.strides, x.strides[axis]))


def _roll(op: Call, x: View, shifts: Sequence[int], axes: Sequence[int]) -> View:
    tables: dict[int, Taps] = {}
    for shift, given in zip(shifts, axes, strict=True):
        axis = range(x.rank)[given]
        before = tables[axis].indices if axis in tables else np.arange(x.shape[axis])[:, None]
        tables[axis] = Taps(np.roll(before, shift, 0))
    return op.builder.window(x, tables)


def _index(op: Call, x: View, indices: Sequence[View | None]) -> View:
    axes = [axis for axis, one in enumerate(indices) if one]
    given = list(filter(None, indices))
    if axes[-1] - axes[0] >= len(axes) or any(one.dtype in ("bool", "uint8") for one in given):
        raise Unsupported("it indexes with a mask, or along axes that are apart")
    return indexing.take(op.builder, x, axes[0], given)


def _index_select(op: Call, x: View, axis: int, indices: View) -> View:
    return _reshape(op, indexing.take(op.builder, x, range(x.rank)[axis], [indices], from_end=False))


def _gather(op: Call, x: View, axis: int, indices: View, sparse_grad: bool = False) -> View:
    return indexing.take_along(op.builder, x, range(x.rank)[axis], indices, from_end=False)


def _constant(op: Call, values: Any) -> View:
    if 0 in op.shape:
        raise Unsupported(EMPTY)
    with np.errstate(over="ignore"):
        return View.constant(np.asarray(values).astype(op.dtype)).broadcast(op.shape)


def _arange(op: Call, *limits: float, **_: object) -> View:
    start, step = limits[0] if limits[1:] else 0, limits[2] if limits[2:] else 1
    if op.dtype in INTEGERS and (start % 1 or step % 1):
        raise Unsupported("its integers have fractional steps")
    return _constant(op, start + step * np.arange(op.shape[0]))


def _pad(mode: str, op: Call, x: View, sides: Sequence[int], fill: float = 0.0) -> View:
    """PyTorch lists the pairs of `sides` from the last axis on."""
    pads = np.reshape([*sides, *[0] * (2 * x.rank - len(sides))], (-1, 2))[::-1]
    return op.builder.pad(x, pads, mode, fill)


def _pixel_shuffle(op: Call, x: View, factor: int) -> View:
    *_, height, width = x.shape
    blocks = op.builder.reshape(x, (x.size // (factor**2 * height * width), factor, factor, height, width))
    return _reshape(op, blocks.transposed((0, 3, 1, 4, 2)))


def _pixel_unshuffle(op: Call, x: View, factor: int) -> View:
    *_, height, width = op.shape
    blocks = op.builder.reshape(x, (x.size // (factor**2 * height * width), height, factor, width, factor))
    return _reshape(op, blocks.transposed((0, 2, 4, 1, 3)))


#: The operators whose results share their input's memory in PyTorch too.
VIEWS: dict[str, Translator] = {
    **dict.fromkeys(("view", "_unsafe_view", "squeeze", "unsqueeze", "alias", "detach"), _reshape),
    **dict.fromkeys(("t", "transpose"), _transpose),
    **dict.fromkeys(("split", "split_with_sizes"), _split),
    "permute": lambda op, x, axes: x.transposed(axes),
    "expand": lambda op, x, *_, **__: x.broadcast(op.shape),
    "slice": _slice,
    "select": _select,
    "unfold": _unfold,
    "unbind": lambda op, x, axis=0: [_reshape(op, part) for part in _split(op, x, 1, axis)],
}
COPIES: dict[str, Translator] = {
    **{f"reflection_pad{axes}d": partial(_pad, "reflect") for axes in (1, 2, 3)},
    **{f"replication_pad{axes}d": partial(_pad, "edge") for axes in (1, 2, 3)},
    "constant_pad_nd": partial(_pad, "constant"),
    "clone": lambda op, x, **_: x,  # No operation writes to its operand, and each output is a copy.
    "cat": lambda op, parts, axis=0: op.builder.concatenate([part for part in parts if part.size], axis),
    "stack": _stack,
    "repeat": lambda op, x, counts: formulas.tiled(op.builder, x, counts),
    "flip": _flip,
    "roll": _roll,
    "index": _index,
    "index_select": _index_select,
    "embedding": lambda op, table, indices, *_: _index_select(op, table, 0, indices),
    "gather": _gather,
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), lambda op, *_, **__: _constant(op, 0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda op, *_, **__: _constant(op, 1)),
    **dict.fromkeys(("full", "full_like", "new_full", "scalar_tensor"), lambda op, *last, **_: _constant(op, last[-1])),
    "arange": _arange,
    "pixel_shuffle": _pixel_shuffle,
    "pixel_unshuffle": _pixel_unshuffle,
}
