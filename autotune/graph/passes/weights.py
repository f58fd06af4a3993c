"""New weights from old ones, for passes that change a convolution's shape.

Constants are computed here, on the host. Weights that the caller supplies get operations, which are added to `steps`
and run when the weights are prepared.
"""

import math
from collections.abc import Mapping, Sequence, Set
from typing import TypeGuard

import numpy as np

from autotune.graph.expressions import FLOAT, Call, Expression
from autotune.graph.operations import Convolution, Map, Operation, Taps, Window
from autotune.graph.passes.fold_affine import is_static
from autotune.graph.tensors import Shape, Tensor, View, constant_value, converted, views_of
from autotune.problems.convolution import Problem

#: The axes of a forward convolution's weights, after the groups.
FILTERS, CHANNELS = 1, 2
HALF = "float16"


def is_rewritable(operation: Operation | None, static: Set[Tensor]) -> TypeGuard[Convolution]:
    """Whether it is a 2-D layer of floats with no prologue, whose input varies and whose weights do not."""
    if type(operation) is not Convolution or operation.affine or operation.output.tensor in static:
        return False
    is_plain = operation.problem.kind == "2-D" and operation.problem.has_constant_weights
    return is_plain and is_static(static, operation.weights, operation.bias)


def shape_of(value: Expression) -> Shape:
    return views_of(value)[0].shape


def is_half(value: Expression) -> bool:
    """Whether storing it in halves rounds nothing."""
    return value.function == "to_half" if isinstance(value, Call) else isinstance(value, View) and value.dtype == HALF


def _unrounded(dtype: str, *values: Expression) -> str:
    """The type to keep new weights in. They are rounded to halves only once they have gains: see `add_gains`."""
    return FLOAT if dtype == HALF and not all(map(is_half, values)) else dtype


def concatenated(parts: Sequence[Expression], axis: int, dtype: str, steps: list[Operation]) -> View:
    """The parts side by side along an axis, for a layer whose tensors have that type."""
    return side_by_side(parts, axis, _unrounded(dtype, *parts), steps)


def side_by_side(parts: Sequence[Expression], axis: int, dtype: str, steps: list[Operation]) -> View:
    shapes, constants = list(map(shape_of, parts)), list(map(constant_value, parts))
    if all(one is not None for one in constants):
        return View.constant(converted(np.concatenate(list(map(np.broadcast_to, constants, shapes)), axis), dtype))
    shape = *shapes[0][:axis], sum(one[axis] for one in shapes), *shapes[0][axis + 1 :]
    whole = _empty(shape, dtype)
    places = whole.split(axis, [one[axis] for one in shapes])
    steps += (Map(output=place, value=part, origins=()) for place, part in zip(places, parts, strict=True))
    return whole


def gathered(value: Expression, taps: Mapping[int, Taps], dtype: str, steps: list[Operation]) -> View:
    """Takes one weighted element for each place along some axes, as a `Window` does."""
    shape, dtype = shape_of(value), _unrounded(dtype, value)
    if (values := constant_value(value)) is not None:
        values = np.broadcast_to(values, shape)
        for axis, one in taps.items():
            values = np.moveaxis(
                np.moveaxis(values, axis, -1)[..., one.indices[:, 0]] * np.ravel(one.weights), -1, axis
            )
        return View.constant(converted(values, dtype))
    source = value if isinstance(value, View) else concatenated([value], 0, FLOAT, steps)
    result = _empty([len(taps[axis].indices) if axis in taps else size for axis, size in enumerate(shape)], dtype)
    steps.append(Window(output=result, input=source, taps=taps, origins=()))
    return result


def summed(weights: Expression, steps: list[Operation]) -> View:
    """The sum of each filter."""
    groups, filters, *_ = shape = shape_of(weights)
    if (values := constant_value(weights)) is not None:
        return View.constant(np.broadcast_to(values, shape).sum((2, 3, 4), np.float64).ravel())
    sums = _empty((groups, filters, 1, 1, 1), FLOAT)
    steps.append(Map(output=sums.broadcast(shape), value=weights, reduction="sum", origins=()))
    return View.dense(sums.tensor, [groups * filters])


def _empty(shape: Sequence[int], dtype: str, order: Shape | None = None) -> View:
    return View.dense(Tensor(math.prod(shape), dtype), shape, order)


def new_operand(problem: Problem, name: str) -> View:
    """A new tensor for the "input" or the "output" of a 2-D problem."""
    return _empty(problem.operands[name].extents, problem.dtype, (0, 2, 3, 1) if problem.layout == "nhwc" else None)
