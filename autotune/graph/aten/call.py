"""A call of an ATen operator, as the functions that translate the operators see it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autotune.graph.builder import GraphBuilder
from autotune.graph.tensors import Shape, View


class Call(NamedTuple):
    builder: GraphBuilder
    #: The shape and the type of its first result.
    shape: Shape
    dtype: str
    #: The precision of its products, if it has any.
    precision: str


#: Takes a `Call` and the operator's own arguments, with views for tensors. Gives the result, or the first few.
Translator = Callable[..., View | Sequence[View]]


def per_axis(value: Any, axes: int) -> list[Any]:
    """PyTorch takes one value in the place of a value for each axis."""
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return values * axes if len(values) == 1 else values
