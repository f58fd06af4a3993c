"""Gives a tensor to each expression of the weights, so that it is computed once and not in each call.

Constants are computed here, on the host. Weights that the caller supplies get maps, which run when they are prepared.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from autotune.graph.expressions import Call, Expression, call, fold, substituted
from autotune.graph.operations import Convolution, Dense, Gate, Graph, Map, Operation, QuantizedConvolution
from autotune.graph.tensors import Shape, Tensor, View, constant_value, converted, views_of


def store_weights(graph: Graph) -> Graph:
    operations: list[Operation] = []

    def stored(value: Expression, dtype: str, order: Shape | None = None, shape: Shape | None = None) -> View:
        """A dense view of the expression. `shape` leaves out repeats of a broadcast."""
        if isinstance(value, View) and value.dtype == dtype and value.is_dense(order):
            return value
        views = views_of(value)
        shape = views[0].shape if shape is None else shape
        tensor = Tensor(math.prod(shape), dtype)
        if (values := constant_value(value)) is not None:
            values = np.broadcast_to(values, shape).transpose(order or range(len(shape)))
            tensor = replace(tensor, data=converted(values, dtype).ravel())
        else:
            value = substituted(value, {view: replace(view, shape=shape) for view in views})
            operations.append(Map(output=View.dense(tensor, shape, order), value=value, origins=()))
        return View.dense(tensor, shape, order)

    def with_transposed_floats(layer: Dense) -> Dense:
        order = 0, 2, 1, *range(3, views_of(layer.weights)[0].rank)
        return replace(layer, weights=stored(layer.weights, "float32", order), bias=stored(layer.bias, "float32"))

    def is_static(value: Expression) -> bool:
        return all(view.tensor in graph.static for view in views_of(value))

    @cache
    def hoisted(value: Expression) -> Expression:
        """One operand in the place of a static part of a map, such as a batch norm's scale."""
        if not (isinstance(value, Call) and (views := views_of(value)) and is_static(value)):
            return value
        shape = np.broadcast_shapes(*(view.unbroadcast for view in views))
        if math.prod(shape) > max(view.tensor.size for view in views):  # As a causal mask would be.
            return value
        return stored(value, value.dtype, None, shape).broadcast(views[0].shape)

    def with_hoisted(function: str, *arguments: Expression) -> Expression:
        return call(function, *(arguments if all(map(is_static, arguments)) else map(hoisted, arguments)))

    for one in graph.operations:
        match one:
            case QuantizedConvolution():
                packed = one.quantization.packed(constant_value(one.bias), one.rounded, one.real_bias)
                one = replace(one, bias=View.constant(packed))
            case Convolution(problem=problem):
                one = replace(one, weights=stored(one.weights, problem.dtype), bias=stored(one.bias, problem.dtype))
            case Gate():
                one = replace(one, first=with_transposed_floats(one.first), second=with_transposed_floats(one.second))
            case Map():
                one = replace(one, value=fold(one.value, lambda leaf: leaf, with_hoisted))
        operations.append(one)
    return replace(graph, operations=tuple(operations))
