"""Keeps folded weights within the range of a half, whatever scale was folded into them.

A filter whose weights would lose digits or overflow is divided by a gain, and so is its bias. The epilogue multiplies
the sums by that again. Other filters have a gain of exactly 1. Weights that the caller supplies may change, so their
gains are computed on the device whenever they are prepared.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.common.constants import once
from autotune.graph.expressions import FLOAT, Expression, call
from autotune.graph.operations import Convolution, Graph, Map, Operation
from autotune.graph.passes.fold_affine import is_static
from autotune.graph.passes.fold_affine import largest as largest_of
from autotune.graph.passes.weights import HALF, is_half, shape_of, side_by_side
from autotune.graph.tensors import Tensor, View, constant_value

#: Where a filter's largest weight may lie. The lower bound leaves four binades of normal halves beneath it.
LEAST_WEIGHT, MOST_WEIGHT = 2.0**-10, 2.0**15
LEAST_HALF, MOST_HALF = float(np.finfo(HALF).smallest_subnormal), float(np.finfo(HALF).max)


def add_gains(graph: Graph) -> Graph:
    operations: list[Operation] = []
    for one in graph.operations:
        if type(one) is Convolution and _rounds_weights(one) and is_static(graph.static, one.weights, one.bias):
            one = _with_gains(one, operations)
        operations.append(one)
    return replace(graph, operations=tuple(operations))


def _rounds_weights(layer: Convolution) -> bool:
    return layer.problem.dtype == HALF and not is_half(layer.weights)


def _with_gains(layer: Convolution, steps: list[Operation]) -> Convolution:
    shape, count = shape_of(layer.weights), layer.problem.out_channels
    filters = [size if axis in (0, 1 + layer.problem.transposed) else 1 for axis, size in enumerate(shape)]
    if (values := constant_value(layer.weights)) is not None:
        if not isinstance(layer.weights, View):  # They are evaluated only once.
            layer = replace(layer, weights=View.constant(np.broadcast_to(values, shape).astype(FLOAT)))
        within = tuple(axis for axis, size in enumerate(filters) if size == 1)
        sizes = once(_magnitudes, np.broadcast_to(values, shape), within)
        if sizes.min() >= LEAST_WEIGHT and sizes.max() <= MOST_WEIGHT and largest_of(layer.bias) <= MOST_WEIGHT:
            return layer
        largest = View.constant(sizes)
    else:
        largest = View.dense(Tensor(count, FLOAT), [count])
        by_filter = View.dense(largest.tensor, filters).broadcast(shape)
        steps.append(Map(output=by_filter, value=call("abs", layer.weights), reduction="max", origins=()))
    gains = side_by_side([_gain(largest, layer.bias)], 0, HALF, steps)
    if gains.tensor.data is not None and np.all(gains.values == 1):
        return layer
    return replace(
        layer,
        problem=replace(layer.problem, gains=("bias",)),
        weights=call("divide", layer.weights, View.dense(gains.tensor, filters).broadcast(shape)),
        bias=side_by_side([call("divide", layer.bias, gains), gains], 0, HALF, steps),
    )


def _magnitudes(values: NDArray[Any], axes: tuple[int, ...]) -> NDArray[Any]:
    """The largest magnitudes along some axes. It makes no copy of the values."""
    return np.ravel(np.maximum(values.max(axes), -values.min(axes)))


def _gain(largest: Expression, bias: Expression) -> Expression:
    """The gain that brings a filter's largest weight into its range, as far as the bias then still fits."""
    for_weights = call("divide", largest, _clamped(largest, LEAST_WEIGHT, MOST_WEIGHT))
    gain = call("maximum", for_weights, call("abs", bias) / MOST_WEIGHT)
    is_usable = call("less", 0.0, largest) & call("less", gain, math.inf)
    return call("where", is_usable, _clamped(gain, LEAST_HALF, MOST_HALF), 1.0)


def _clamped(x: Expression, low: float, high: float) -> Expression:
    return call("minimum", call("maximum", x, low), high)
