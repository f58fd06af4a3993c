"""Adds parallel branches up into one convolution, as RepVGG, MobileOne and FastViT do by hand before they are deployed.

A branch is a convolution of the common input with no activation, or a scale and a shift of that input.
"""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np

from autotune.graph.expressions import Expression, call, substituted
from autotune.graph.operations import Convolution, Graph, Map, Operation
from autotune.graph.passes.fold_affine import fold_affine, is_static, weighted_sum
from autotune.graph.passes.merging import read_in_place
from autotune.graph.tensors import Tensor, View, views_of
from autotune.problems.axis import Axis

#: The most tensors that the merged weights and bias are computed from, and the most operations in a branch.
MAX_VIEWS, MAX_DEPTH = 96, 3


def merge_branches(graph: Graph) -> Graph:
    readers = Counter(tensor for operation in graph.operations for tensor in operation.inputs)
    readers.update(view.tensor for view in graph.outputs.values())
    kept: dict[Operation, None] = {}
    own: dict[Tensor, Operation] = {}  # The operations that have one reader.
    for operation in graph.operations:
        if isinstance(operation, Map):
            parts = _parts(operation, own, MAX_DEPTH)
            if merged := _merged(graph.static, parts, operation):
                operation = merged
                for part in parts:
                    del kept[part]
        kept[operation], tensor = None, operation.output.tensor
        if readers[tensor] == 1 and tensor not in graph.static and operation.output.size == tensor.size:
            own[tensor] = operation
    return replace(graph, operations=tuple(kept))


def _parts(reader: Operation, own: Mapping[Tensor, Operation], depth: int) -> list[Operation]:
    """The operations whose results only a map needs, element for element. Each comes after its reader."""
    if not depth or not isinstance(reader, Map):
        return []
    nearest = (own[one] for one in reader.inputs if one in own and read_in_place(own[one], reader))
    return [part for one in nearest for part in (one, *_parts(one, own, depth - 1))]


def _merged(static: Set[Tensor], parts: list[Operation], consumer: Map) -> Operation | None:
    """One convolution for a map and the branches that it alone reads. A lone one keeps its input as a residual."""
    convolutions = [one for one in parts if isinstance(one, Convolution)]
    if len(parts) == 1:  # What has been merged may go on with a scale and a shift.
        merged = fold_affine(static, parts[0], consumer)
        return merged and replace(merged, origins=tuple(dict.fromkeys(merged.origins + consumer.origins)))
    if not convolutions or not all(_is_plain(one, static) for one in convolutions):
        return None
    first = max(convolutions, key=lambda one: one.problem.taps)
    branches = {consumer.output.of(one.output.tensor): _like(first, one) for one in convolutions}
    for one in parts:
        if isinstance(one, Map) and not one.reduction and one.output == consumer.output.of(one.output.tensor):
            consumer = replace(consumer, value=substituted(consumer.value, {one.output: one.value}))
        elif one not in convolutions:
            return None
    if (x := consumer.output.of(first.input.tensor)) in consumer.operands:
        branches[x] = _identity(first)
    found: Mapping[View, Convolution] = {view: one for view, one in branches.items() if one}
    if len(found) < len(branches) or not (merged := weighted_sum(static, found, consumer)):
        return None
    others = tuple(origin for one in parts for origin in one.origins)
    merged = replace(merged, origins=tuple(dict.fromkeys(first.origins + others + consumer.origins)))
    return merged if len(merged.operands) <= MAX_VIEWS else None


def _is_plain(convolution: Convolution, static: Set[Tensor]) -> bool:
    is_forward = convolution.is_linear and not (convolution.residual or convolution.problem.transposed)
    return is_forward and is_static(static, convolution.weights, convolution.bias)


def _identity(first: Convolution) -> Convolution | None:
    """The input itself, as a convolution like the first."""
    problem = first.problem
    if first.input != first.output.of(first.input.tensor):
        return None
    ones = np.eye(problem.group_filters, dtype=np.float32).reshape(-1, problem.group_filters, *[1] * len(problem.axes))
    weights, bias = View.constant(ones[None]), View.constant(np.zeros(problem.out_channels))
    pointwise = replace(problem, axes=tuple(Axis(axis.size) for axis in problem.axes))
    weights = weights.broadcast((problem.groups, *ones.shape))
    return _like(first, replace(first, problem=pointwise, weights=weights, bias=bias))


def _like(first: Convolution, other: Convolution) -> Convolution | None:
    """The other convolution with the first one's kernel. Along each axis it must have the same taps, or one of them."""
    ours, theirs = first.problem, other.problem
    alike = (first.input, first.output, ours.groups) == (
        other.input,
        other.output.of(first.output.tensor),
        theirs.groups,
    )
    if (
        not alike
        or ours.precision != theirs.precision
        or (any(theirs.pads) and ours.padding_mode != theirs.padding_mode)
    ):
        return None
    used = np.zeros(ours.along("kernel"), bool)
    taps: list[int | slice] = []
    for whole, part in zip(ours.axes, theirs.axes, strict=True):
        tap, rest = divmod(whole.before - part.before, whole.dilation)
        if whole != part and (part.kernel > 1 or part.stride != whole.stride or rest or not 0 <= tap < whole.kernel):
            return None
        taps.append(slice(None) if whole == part else tap)
    used[tuple(taps)] = True
    shape = views_of(first.weights)[0].shape
    weights: Expression = substituted(other.weights, {view: view.broadcast(shape) for view in views_of(other.weights)})
    if not used.all():
        weights = call("where", View.constant(used).broadcast(shape), weights, 0.0)
    return replace(first, weights=weights, bias=other.bias)
