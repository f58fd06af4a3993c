"""Operators that give indices or take them, spelled as maps. Every reader uses these.

A lookup clamps its indices, so it never reads outside its tensor. Indices that are not sure to be in range are also
checked in each call.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache, reduce

import numpy as np

from autotune.graph.builder import GraphBuilder
from autotune.graph.expressions import FLOAT, Call, Expression, Node, call, cast, type_of
from autotune.graph.formulas import clip, is_nan
from autotune.graph.operations import Map, Reduction
from autotune.graph.tensors import Shape, Table, View, constant_value


def positions(shape: Shape, axis: int) -> View:
    """Each element's index along an axis."""
    sizes = [-1 if own == axis else 1 for own in range(len(shape))]
    return View.constant(np.arange(shape[axis], dtype=np.int32).reshape(sizes))


def index_of(builder: GraphBuilder, x: View, axis: int, extreme: Reduction, *, last: bool = False) -> tuple[View, View]:
    """The "max" or "min" along an axis, which keeps size 1, and the index of the first element that has it.

    A NaN beats every number.
    """
    best = builder.reduce(x, x.shape, [axis], extreme)
    found = call("equal", x, best) | is_nan(x) if type_of(x) == FLOAT else call("equal", x, best)
    candidates = call("where", found, positions(x.shape, axis), 0 if last else x.shape[axis] - 1)
    index = builder.reduce(candidates, x.shape, [axis], "max" if last else "min")
    return best, builder.map(cast(index, "int64"), best.shape, "int64")


def looked_up(x: View, indices: Mapping[int, Expression], others: Sequence[int | None]) -> Node:
    """The element of `x` at the integers that `indices` has for some of its axes.

    `others` gives, for each axis of the result, the axis of `x` that runs along it.
    """
    shape = tuple(1 if axis is None else x.shape[axis] for axis in others)
    table = Table(x.tensor, shape, tuple(0 if axis is None else x.strides[axis] for axis in others), x.offset)
    steps: list[Node] = [
        call("multiply", cast(clip(index, 0, x.shape[axis] - 1), "int32"), x.strides[axis])
        for axis, index in indices.items()
    ]
    return call("lookup", table, reduce(Node.__add__, steps))


def take(
    builder: GraphBuilder, x: View, axis: int, indices: Sequence[View], batch: int = 0, *, from_end: bool = True
) -> View:
    """Indexes consecutive axes, from `axis` on, as NumPy does. The first `batch` axes are shared with the indices."""
    own, after = np.broadcast_shapes(*(one.shape for one in indices)), range(axis + len(indices), x.rank)
    placed = (builder.reshape(one, (*one.shape, *[1] * len(after))) for one in indices)
    checked = {n: _checked(builder, one, x.shape[n], from_end) for n, one in enumerate(placed, axis)}
    value = looked_up(x, checked, [*range(axis), *[None] * (len(own) - batch), *after])
    return builder.map(value, (*x.shape[:axis], *own[batch:], *x.shape[after.start :]))


def take_along(builder: GraphBuilder, x: View, axis: int, indices: View, *, from_end: bool = True) -> View:
    """Replaces each element's index along one axis."""
    others = [None if own == axis else own for own in range(x.rank)]
    for own, size in zip(others, indices.shape, strict=True):
        x = x if own is None else x.sliced(own, range(x.shape[own])[:size])
    value = looked_up(x, {axis: _checked(builder, indices, x.shape[axis], from_end)}, others)
    return builder.map(value, indices.shape)


def _checked(builder: GraphBuilder, indices: View, size: int, from_end: bool) -> Expression:
    """The indices, counted from the start. With `from_end`, a negative one counts from the end."""
    first, (least, most) = -size * from_end, bounds(builder, indices)
    index = indices if np.dtype(indices.dtype).itemsize >= 4 else cast(indices, "int32")
    if least < first or most >= size:
        fault = f"an index is outside the axis, whose size is {size}"
        if indices.tensor.data is not None:
            raise ValueError(fault)
        builder.require(call("less_equal", first, index) & call("less", index, size), indices.shape, fault)
    return call("where", call("less", index, 0), call("add", index, size), index) if least < 0 else index


def divisor(builder: GraphBuilder, value: Expression, shape: Shape) -> Expression:
    """Makes each call check that no integer among the values is 0."""
    if type_of(value) != FLOAT and math.prod(bounds(builder, value)) <= 0 and not np.all(constant_value(value)):
        builder.require(call("not_equal", value, 0), shape, "it divides an integer by 0")
    return value


def bounds(builder: GraphBuilder, value: Expression) -> tuple[float, float]:
    """The least and the largest that an expression of integers can be, as far as its operations show."""

    @cache
    def of(value: Expression) -> tuple[float, float]:
        if not isinstance(value, Node):
            return value, value
        if type_of(value) == FLOAT:
            return -math.inf, math.inf
        least, most = (0, 1) if value.dtype == "bool" else (np.iinfo(value.dtype).min, np.iinfo(value.dtype).max)
        match value:
            case Call("minimum" | "maximum" as function, (first, second)):
                low, high = map(min if function == "minimum" else max, of(first), of(second))
            case _:
                lows, highs = zip(*map(of, _choices(builder, value) or [least, most]), strict=True)
                low, high = min(lows), max(highs)
        return (low, high) if least <= low and high <= most else (least, most)

    return of(value)


def _choices(builder: GraphBuilder, value: Node) -> Sequence[Expression]:
    """Expressions between which a value lies, if any are known."""
    match value:
        case Call("where", (_, *choices)):
            return choices
        case Call(function, arguments) if function == f"to_{value.dtype}":
            return arguments
        case View() if value.tensor.data is not None:
            return value.values.min().item(), value.values.max().item()
        case View():
            writers = builder.writers(value.tensor)
            values = [one.value for one in writers if isinstance(one, Map) and one.reduction in (None, "min", "max")]
            return values if len(values) == len(writers) else ()
    return ()
