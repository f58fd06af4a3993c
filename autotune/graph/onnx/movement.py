"""Operators that only move elements. Most of them make a view, and so cost nothing."""

import itertools
from collections.abc import Sequence

import numpy as np

from autotune.graph import formulas, indexing
from autotune.graph.expressions import call, cast
from autotune.graph.onnx.node import Node, Translator, shape_of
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
    x, axis, indices = node.view(), node.axis(0), node.view(1)
    if indices.size == 1 and indices.tensor.data is not None:
        index = range(x.shape[axis])[indices.values.item()]
        return node.builder.reshape(x.sliced(axis, range(index, index + 1)), node.shape)
    return indexing.take(node.builder, x, axis, [indices])


def _gather_nd(node: Node) -> View:
    indices, batch = node.view(1), node.attributes.get("batch_dims", 0)
    columns = (indices.sliced(-1, range(number, number + 1)) for number in range(indices.shape[-1]))
    along = [node.builder.reshape(column, indices.shape[:-1]) for column in columns]
    return indexing.take(node.builder, node.view(), batch, along, batch)


def _scatter_nd(node: Node) -> View:
    """With constant indices, as in an assignment to a slice, each element knows which update it gets."""
    if (reduction := node.attributes.get("reduction", "none")) != "none":
        raise Unsupported(f"its reduction is {reduction}")
    x, indices = node.view(), node.constant(1)
    count, depth = indices[..., 0].size, indices.shape[-1]
    numbers = np.full((*x.shape[:depth], *[1] * (x.rank - depth)), -1, np.int32)
    numbers.reshape(x.shape[:depth])[tuple(indices.reshape(count, depth).T)] = np.arange(count)
    updates, number = node.builder.reshape(node.view(2), (count, *x.shape[depth:])), View.constant(numbers)
    update = indexing.looked_up(updates, {0: number}, [*[None] * depth, *range(1, updates.rank)])
    return node.builder.map(call("where", call("less", number, 0), x, update), x.shape)


def _triangle(node: Node) -> View:
    x = node.view()
    diagonal = indexing.positions(x.shape, x.rank - 1) - indexing.positions(x.shape, x.rank - 2)
    limit = min(max(node.constant(1).item(), -x.shape[-2]), x.shape[-1]) if node.has(1) else 0
    kept = formulas.COMPARISONS["ge" if node.attributes.get("upper", 1) else "le"](diagonal, limit)
    return node.builder.map(call("where", kept, x, 0), x.shape)


def _pad(node: Node) -> View:
    x = node.view()
    pads = np.zeros((x.rank, 2), np.int64)
    pads[list(node.setting("axes", 3, range(x.rank)))] = np.reshape(node.setting("pads", 1), (2, -1)).T
    fill = np.ravel(node.setting("value", 2, 0))[0].item()
    mode = node.attributes.get("mode", "constant")
    if (x.shape + np.minimum(pads, 0).sum(axis=1) <= 0).any():
        if mode != "constant":
            raise ValueError("nothing is left of the input to pad it with")
        return node.builder.map(cast(fill, x.dtype), node.shape)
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
    "Tile": lambda node: formulas.tiled(node.builder, node.view(), node.constant(1).tolist()),
    "Gather": _gather,
    "GatherElements": lambda node: indexing.take_along(node.builder, node.view(), node.axis(0), node.view(1)),
    "GatherND": _gather_nd,
    "ScatterND": _scatter_nd,
    "Trilu": _triangle,
    "Pad": _pad,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
}
