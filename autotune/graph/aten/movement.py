"""Operators that only move elements. Most of them make a view, and so cost nothing."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from autotune.graph.aten.call import Call, Translator
from autotune.graph.tensors import View


def _reshape(op: Call, x: View, *_: object) -> View:
    return op.builder.reshape(x, op.shape)


def _transpose(op: Call, x: View, first: int = 0, second: int = -1) -> View:
    axes = list(range(x.rank))
    axes[first], axes[second] = axes[second], axes[first]
    return x.transposed(axes)


def _slice(op: Call, x: View, axis: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> View:
    return x.sliced(axis, range(x.shape[axis])[start:end:step])


def _select(op: Call, x: View, axis: int, index: int) -> View:
    return _reshape(op, _slice(op, x, axis, index, index + 1 or None))


def _split(op: Call, x: View, sizes: int | Sequence[int], axis: int = 0) -> list[View]:
    starts = range(0, x.shape[axis], sizes) if isinstance(sizes, int) else [0, *itertools.accumulate(sizes[:-1])]
    return [_slice(op, x, axis, start, end) for start, end in itertools.pairwise([*starts, x.shape[axis]])]


def _stack(op: Call, parts: Sequence[View], axis: int = 0) -> View:
    shape = list(op.shape)
    shape[axis] = 1
    return op.builder.concatenate([op.builder.reshape(part, shape) for part in parts], axis)


def _repeat(op: Call, x: View, counts: Sequence[int]) -> View:
    pairs = list(zip(counts, [1] * (len(counts) - x.rank) + list(x.shape), strict=True))
    apart = op.builder.reshape(x, [one for _, size in pairs for one in (1, size)])
    return _reshape(op, apart.broadcast([one for pair in pairs for one in pair]))


def _pad(mode: str, op: Call, x: View, sides: Sequence[int], fill: float = 0.0) -> View:
    """PyTorch lists the pairs of `sides` from the last axis on."""
    pads = np.reshape([*sides, *[0] * (2 * x.rank - len(sides))], (-1, 2))[::-1]
    return op.builder.pad(x, pads, mode, float(fill))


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
    "unbind": lambda op, x, axis=0: [_reshape(op, part) for part in _split(op, x, 1, axis)],
}
COPIES: dict[str, Translator] = {
    **{f"reflection_pad{axes}d": partial(_pad, "reflect") for axes in (1, 2, 3)},
    **{f"replication_pad{axes}d": partial(_pad, "edge") for axes in (1, 2, 3)},
    "constant_pad_nd": partial(_pad, "constant"),
    "clone": lambda op, x, **_: x,  # No operation writes to its operand, and each output is a copy.
    "cat": lambda op, parts, axis=0: op.builder.concatenate([part for part in parts if part.size], axis),
    "stack": _stack,
    "repeat": _repeat,
    "pixel_shuffle": _pixel_shuffle,
    "pixel_unshuffle": _pixel_unshuffle,
}
