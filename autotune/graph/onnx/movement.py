"""Operators that only move elements. Most of them make a view, and so cost nothing."""

import itertools
from collections.abc import Sequence

import numpy as np

from autotune.graph.onnx.node import Node, Translator, shape_of
from autotune.graph.operations import Taps
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported
from autotune.layers.onnx_windows import slicing


def _reshape(node: Node) -> View:
    return node.builder.reshape(node.view(), node.shape)


def _dropout(node: Node) -> View:
    if node.has(2) and node.constant(2) and node.setting("ratio", 1, 0.5):
        raise Unsupported("it is in training mode")
    return node.view()


def _transpose(node: Node) -> View:
    return (x := node.view()).transposed(node.attributes.get("perm") or range(x.rank)[::-1])


def _slice(node: Node) -> View:
    x = node.view()
    for axis, kept in enumerate(slicing(node.setting, x.shape)):
        x = x.sliced(axis, kept)
    return x


def _split(node: Node) -> Sequence[View]:
    axis = node.axis(0)
    ends = itertools.accumulate((shape_of(node.scope, name)[axis] for name in node.proto.output), initial=0)
    return [node.view().sliced(axis, range(start, end)) for start, end in itertools.pairwise(ends)]


def _concat(node: Node) -> View:
    parts = map(node.view, range(len(node.proto.input)))
    return node.builder.concatenate([part for part in parts if part.size], node.axis(1))


def _gather(node: Node) -> View:
    x, axis = node.view(), node.axis(0)
    indices, size = node.constant(1).reshape(-1, 1).astype(np.int64), x.shape[axis]
    if ((indices < -size) | (indices >= size)).any():
        raise ValueError(f"an index is outside the axis, whose size is {size}")
    indices %= size
    if indices.size == 1:
        return node.builder.reshape(x.sliced(axis, range(indices.item(), indices.item() + 1)), node.shape)
    return node.builder.reshape(node.builder.window(x, {axis: Taps(indices)}), node.shape)


def _pad(node: Node) -> View:
    x = node.view()
    pads = np.zeros((x.rank, 2), np.int64)
    pads[list(node.setting("axes", 3, range(x.rank)))] = np.reshape(node.setting("pads", 1), (2, -1)).T
    fill = float(np.ravel(node.setting("value", 2, 0))[0])
    mode = node.attributes.get("mode", "constant")
    if (x.shape + np.minimum(pads, 0).sum(axis=1) <= 0).any():
        if mode != "constant":
            raise ValueError("nothing is left of the input to pad it with")
        return node.builder.map(fill, node.shape)
    return node.builder.pad(x, pads, mode, fill)


def _depth_to_space(node: Node) -> View:
    (batch, _, height, width), channels, block = node.view().shape, node.shape[1], node.attributes["blocksize"]
    if node.attributes.get("mode", "DCR") == "DCR":
        return _rearranged(node, (batch, block, block, channels, height, width), (0, 3, 4, 1, 5, 2))
    return _rearranged(node, (batch, channels, block, block, height, width), (0, 1, 4, 2, 5, 3))


def _space_to_depth(node: Node) -> View:
    (batch, channels, _, _), (height, width), block = node.view().shape, node.shape[2:], node.attributes["blocksize"]
    axes = (0, 3, 5, 1, 2, 4) if node.attributes.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return _rearranged(node, (batch, channels, height, block, width, block), axes)


def _rearranged(node: Node, shape: Sequence[int], axes: Sequence[int]) -> View:
    return node.builder.reshape(node.builder.reshape(node.view(), shape).transposed(axes), node.shape)


MOVEMENTS: dict[str, Translator] = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    "Dropout": _dropout,
    "Expand": lambda node: node.view().broadcast(node.shape),
    "Transpose": _transpose,
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Gather": _gather,
    "Pad": _pad,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
}
