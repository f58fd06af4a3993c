"""Folds a scale and a shift for each channel into the convolutions after them. A shift would not reach zero padding."""

from dataclasses import replace

import numpy as np

from autotune.graph.expressions import Call, Expression, call, substituted
from autotune.graph.operations import Convolution, Graph, Map, Operation
from autotune.graph.passes.fold_affine import by_channel, is_in_range, largest, slope_of
from autotune.graph.passes.merging import origins_of, readers_of, rewritten
from autotune.graph.passes.weights import is_rewritable, shape_of, summed
from autotune.graph.tensors import constant_value, views_of


def fold_into_readers(graph: Graph) -> Graph:
    readers, replacements = readers_of(graph), dict[Operation, list[Operation]]()
    for one in graph.operations:
        y = one.output
        if isinstance(one, Map) and not one.reduction and y.size == y.tensor.size:
            layers = [each for each in readers[y.tensor] if is_rewritable(each, graph.static)]
            folded = {layer: steps for layer in layers if (steps := _folded(one, layer, graph))}
            if len(folded) == len(readers[y.tensor]) > 0:
                replacements |= [(one, []), *folded.items()]
    return fold_into_readers(rewritten(graph, replacements)) if replacements else graph


def _folded(before: Map, layer: Convolution, graph: Graph) -> list[Operation] | None:
    problem, y = layer.problem, before.output
    match [view for view in before.operands if view.tensor not in graph.static]:
        case [x] if x == y.of(x.tensor) and x.dtype == y.dtype and x.tensor.size == y.size == layer.input.size:
            others = set(before.operands) - {x}
        case _:
            return None
    vectors = {view: found for view in others if (found := by_channel(view, y, layer.input))}
    if len(vectors) < len(others) or (layer.residual and layer.residual.tensor is y.tensor):
        return None
    channels, shape = (problem.groups, 1, problem.group_channels, 1, 1), shape_of(layer.weights)
    spread = {view: found.broadcast(shape) for view in vectors if (found := vectors[view].reshaped(channels))}
    value = substituted(before.value, spread)
    scale, shift = slope_of(value, x), substituted(value, {x: 0.0})
    if scale is None or x in views_of(scale) or not is_in_range(scale, x.dtype) or not np.isfinite(largest(shift)):
        return None
    bias, steps = layer.bias, list[Operation]()
    if not _is_zero(shift):
        # Sums that are shifted last may cancel. That costs no accuracy if the input was rounded as coarsely.
        is_rounded = problem.precision != "tf32" and all(x.tensor is not one.tensor for one in graph.inputs.values())
        if not is_rounded or (any(problem.pads) and problem.pads_with_zeros):
            return None
        bias = call("add", bias, summed(call("multiply", layer.weights, shift), steps))
    layer = replace(layer, origins=origins_of(layer, before), folded=layer.folded + before.origins, bias=bias)
    return [*steps, replace(layer, input=layer.input.of(x.tensor), weights=call("multiply", layer.weights, scale))]


def _is_zero(value: Expression) -> bool:
    match value:
        case Call("multiply", factors):
            return any(map(_is_zero, factors))
    return (values := constant_value(value)) is not None and not np.any(values)
