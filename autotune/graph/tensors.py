"""A graph's tensors, and strided views of them. Transposing, slicing and broadcasting only make another view."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from autotune.common.constants import digest_of
from autotune.graph.expressions import C_TYPES, Expression, Node, evaluate, nodes_of

Shape = tuple[int, ...]

_halves: WeakValueDictionary[object, NDArray[Any]] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Tensor:
    """Flat storage for `size` elements."""

    size: int
    dtype: str
    #: The elements of a constant.
    data: NDArray[Any] | None = field(default=None, repr=False)

    @property
    def bytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class View(Node):
    """Strides count elements. An axis of size 1 has the stride 0, so that equal views compare equal."""

    tensor: Tensor
    shape: Shape
    strides: Shape
    offset: int = 0

    def __post_init__(self) -> None:
        strides = tuple([stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True)])
        object.__setattr__(self, "strides", strides)

    @classmethod
    def dense(cls, tensor: Tensor, shape: Sequence[int], order: Sequence[int] | None = None) -> "View":
        """`order` lists the axes from the slowest to the fastest in memory. The default is C's."""
        strides, stride = [0] * len(shape), 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis], stride = stride, stride * shape[axis]
        return cls(tensor, tuple(shape), tuple(strides))

    @classmethod
    def constant(cls, array: NDArray[Any]) -> "View":
        """A new tensor that holds the array. Numbers of a type that kernels lack become float32."""
        data = np.ascontiguousarray(array, array.dtype if array.dtype.name in C_TYPES else np.float32).ravel()
        return cls.dense(Tensor(data.size, data.dtype.name, data), array.shape)

    @property
    def values(self) -> NDArray[Any]:
        """A constant's elements, with no copy. An axis along which they repeat has size 1."""
        data = self.tensor.data
        assert data is not None
        strides = [stride * data.itemsize for stride in self.strides]
        return np.ndarray(self.unbroadcast, data.dtype, data.view(np.uint8), self.offset * data.itemsize, strides)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    @property
    def unbroadcast(self) -> Shape:
        """Its shape, with size 1 along each axis that only repeats its elements."""
        return tuple(size if stride else 1 for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def distinct(self) -> int:
        """Its elements, not counting the repeats of a broadcast."""
        return math.prod(self.unbroadcast)

    @property
    def order(self) -> Shape:
        """Its axes from the slowest to the fastest in memory."""
        return tuple(sorted(range(self.rank), key=lambda axis: -abs(self.strides[axis]) or -math.inf))

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        return self == View.dense(self.tensor, self.shape, order)

    def of(self, tensor: Tensor) -> "View":
        """The same places in another tensor."""
        return type(self)(tensor, self.shape, self.strides, self.offset)

    def transposed(self, axes: Sequence[int]) -> "View":
        return self._arranged([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    @property
    def swapped(self) -> "View":
        """The transpose of each matrix, which is the last two axes."""
        return self.transposed((*range(self.rank - 2), self.rank - 1, self.rank - 2))

    def sliced(self, axis: int, indices: range) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(indices), strides[axis] * indices.step
        return View(self.tensor, tuple(shape), tuple(strides), self.offset + indices.start * self.strides[axis])

    def split(self, axis: int, sizes: Sequence[int]) -> "list[View]":
        return [self.sliced(axis, range(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]

    def broadcast(self, shape: Sequence[int]) -> "View":
        if self.shape == tuple(shape):
            return self
        if np.broadcast_shapes(self.shape, tuple(shape)) != tuple(shape):
            raise ValueError(f"the shape {self.shape} cannot be broadcast to {tuple(shape)}")
        return self._arranged(shape, (0,) * (len(shape) - self.rank) + self.strides)

    def reshaped(self, shape: Sequence[int]) -> "View | None":
        """None if that needs a copy, because a new axis would span axes that are apart in memory."""
        if self.shape == tuple(shape):
            return self
        if math.prod(shape) != self.size:
            raise ValueError(f"the shape {self.shape} cannot be reshaped to {tuple(shape)}")
        sizes, (steps,) = merged_axes(self.shape, [self.strides])
        strides: list[int] = []
        left = step = 1
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, step = sizes.pop(), steps.pop()
            if left % size:
                return None
            strides.insert(0, step)
            left, step = left // size, step * size
        return self._arranged(shape, strides)

    def _arranged(self, shape: Sequence[int], strides: Sequence[int]) -> "View":
        return type(self)(self.tensor, tuple(shape), tuple(strides), self.offset)


class Table(View):
    """A view for `lookup`, which reads some steps on in memory from each of its places.

    It never equals a plain view, so no pass takes it to read its tensor in place.
    """


def constant_value(value: Expression) -> Any:
    """The array that an expression of constants gives, or None if only the device can compute it."""
    views = views_of(value)
    if any(view.tensor.data is None or isinstance(view, Table) for view in views):
        return None
    return evaluate(value, {view: view.values for view in views})


def converted(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The values in a type and in C's order. Halves are shared with whatever still holds those of equal values.

    Each size of a model's input converts its weights again, and NumPy rounds to half one number at a time.
    """
    if dtype != "float16" or values.dtype.kind != "f" or not values.ndim:
        return values.astype(dtype, "C", copy=False)
    key = values.shape, values.dtype, digest_of(values)
    if (halves := _halves.get(key)) is None:
        halves = _halves[key] = values.astype(dtype, "C")
    return halves


def views_of(*expressions: Expression) -> tuple[View, ...]:
    return tuple([node for expression in expressions for node in nodes_of(expression) if isinstance(node, View)])


def merged_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> tuple[list[int], list[list[int]]]:
    """The fewest axes that visit the same elements of several views in the same order, and each view's strides."""
    sizes: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if sizes and all(own[-1] == given[axis] * size for own, given in zip(merged, strides, strict=True)):
            size *= sizes.pop()
            for own in merged:
                own.pop()
        sizes.append(size)
        for own, given in zip(merged, strides, strict=True):
            own.append(given[axis])
    return sizes, merged
