"""Follows a view of an elementwise result back to the operands, through any transposes, slices and reshapes."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.graph.tensors import Shape, View, merged_axes


class Reindexing:
    """`result` covers its tensor. Each of the `operands` has its shape, and gives it one element for each place."""

    def __init__(self, result: View, operands: Sequence[View]) -> None:
        ordered = [view.transposed(result.order) for view in (result, *operands)]
        self._operands = operands
        self._sizes, (self._steps, *self._strides) = merged_axes(ordered[0].shape, [one.strides for one in ordered])

    def operands_under(self, view: View) -> dict[View, View] | None:
        """For each operand, the view that has the elements from which those of `view` are computed.

        There are none if an axis of `view` runs across axes that are apart in an operand: see `split`.
        """
        first = [view.offset // step % size for size, step in zip(self._sizes, self._steps, strict=True)]
        last, moves = list(first), dict[int, tuple[int, int]]()
        for own, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
            if stride:
                if not (move := self._move(stride)):
                    return None
                axis, count = moves[own] = move
                last[axis] += count * (size - 1)
        if any(end >= size for end, size in zip(last, self._sizes, strict=True)):
            return None

        def under(operand: View, strides: Sequence[int]) -> View:
            own = tuple(strides[moves[axis][0]] * moves[axis][1] if axis in moves else 0 for axis in range(view.rank))
            offset = operand.offset + sum(at * stride for at, stride in zip(first, strides, strict=True))
            return replace(operand, shape=view.shape, strides=own, offset=offset)

        return {one: under(one, strides) for one, strides in zip(self._operands, self._strides, strict=True)}

    def split(self, view: View) -> Shape:
        """The view's shape, with each axis cut up where it leaves an axis of the operands."""
        shape: list[int] = []
        for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
            while (move := self._move(stride)) and 1 < (room := self._sizes[move[0]] // move[1]) < size:
                if size % room:
                    break
                shape.append(room)
                size, stride = size // room, stride * room
            shape.append(size)
        return tuple(reversed(shape))

    def _move(self, stride: int) -> tuple[int, int] | None:
        """The one axis along which a stride moves in the result, and by how many places."""
        axis = next((axis for axis, step in enumerate(self._steps) if step <= stride), None)
        return None if axis is None or stride % self._steps[axis] else (axis, stride // self._steps[axis])
