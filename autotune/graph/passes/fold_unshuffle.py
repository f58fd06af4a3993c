"""Folds a pixel unshuffle by r into the convolution after it, whose kernel, stride and padding grow r times."""

import math
from dataclasses import replace

from autotune.graph.expressions import substituted
from autotune.graph.operations import Convolution, Graph, Map, Operation
from autotune.graph.passes.merging import origins_of, readers_of, rewritten, writers_of
from autotune.graph.passes.share_storage import copied
from autotune.graph.passes.store_in_place import reads_planes
from autotune.graph.passes.weights import concatenated, is_rewritable, new_operand
from autotune.graph.reindexing import Reindexing
from autotune.graph.tensors import View, views_of
from autotune.plans.facts import Facts
from autotune.problems.axis import Axis
from autotune.problems.convolution import Problem

#: Where the channel, the row and the column of a square lie among the three axes of the unshuffled channels.
#: These are ONNX's modes CRD and DCR.
ORDERS = (0, 1, 2), (2, 0, 1)


def fold_unshuffles(graph: Graph, facts: Facts) -> Graph:
    readers, writers, replacements = readers_of(graph), writers_of(graph), dict[Operation, list[Operation]]()
    for layer in graph.operations:
        if is_rewritable(layer, graph.static) and _can_grow(layer):
            match writers[layer.input.tensor], readers[layer.input.tensor]:
                case [copy], [_] if steps := _folded(copy, layer, facts):
                    replacements |= {copy: [], layer: steps}
    return rewritten(graph, replacements)


def _can_grow(layer: Convolution) -> bool:
    """An image of one pixel is left out, since that is a flattened tensor before a fully connected layer."""
    problem, x = layer.problem, layer.input
    is_plain = problem.layout == "nhwc" and problem.groups == 1 and problem.dilation == (1, 1)
    is_only_input = x.size == x.tensor.size and not (layer.residual and layer.residual.tensor is x.tensor)
    return is_plain and is_only_input and problem.pads_with_zeros and max(problem.input_size) > 1


def _folded(copy: Operation, layer: Convolution, facts: Facts) -> list[Operation]:
    """It pays where the taps do not overlap, and so lose no reuse, or where the layer then reads the caller's image."""
    batch, channels, height, width = layer.input.shape
    if not (pair := copied(copy)) or type(source := pair[0]) is not View or pair[1].size != layer.input.size:
        return []
    for r in (r for r in range(2, math.isqrt(channels) + 1) if channels % r**2 == 0):
        problem = _grown(layer.problem, r)
        # A phone would pad the grown layer's few channels to four, and so multiply more.
        is_first = facts.profile == "desktop" and reads_planes(problem, facts)
        for order in ORDERS if layer.problem.taps == 1 or is_first else ():
            sizes = [(problem.in_channels, r, r)[order.index(axis)] for axis in range(3)]
            split = View.dense(layer.input.tensor, (batch, *sizes, height, width), (0, 4, 5, 1, 2, 3))
            under = Reindexing(copy.output, [source]).operands_under(split)
            if under and (image := _interleaved(under[source], order).reshaped(problem.operands["input"].extents)):
                x, steps = new_operand(problem, "input"), list[Operation]()
                weights = _weights(layer, problem, sizes, order, steps)
                grown = replace(layer, problem=problem, input=x, weights=weights, origins=origins_of(layer, copy))
                return [*steps, Map(output=x, value=image, origins=()), grown]
    return []


def _grown(problem: Problem, r: int) -> Problem:
    axes = (
        Axis(r * one.size, r * one.kernel, r * one.stride, 1, r * one.before, r * one.after) for one in problem.axes
    )
    return replace(problem, in_channels=problem.in_channels // r**2, axes=tuple(axes))


def _interleaved(x: View, order: tuple[int, ...]) -> View:
    """From [N, three axes of channels, H, W] to [N, C, H, r, W, r]."""
    channel, row, column = (1 + axis for axis in order)
    return x.transposed((0, channel, 4, row, 5, column))


def _weights(
    layer: Convolution, grown: Problem, sizes: list[int], order: tuple[int, ...], steps: list[Operation]
) -> View:
    """The grown layer's weights. Each filter's channels spread over its kernel as the input's do over the image."""
    views = {}
    for view in views_of(layer.weights):
        split = view.reshaped((grown.out_channels, *sizes, *layer.problem.kernel))
        assert split is not None
        views[view] = _interleaved(split, order)
    weights = concatenated([substituted(layer.weights, views)], 0, grown.dtype, steps)
    return View.dense(weights.tensor, (1, *grown.weights_shape))
