"""Removes the copies of concatenations and splits, by letting the smaller tensor lie inside the larger one.

Maps and windows take any strides, and a convolution takes a slice of channels. A DenseNet block then fills one tensor,
of which each layer reads a longer slice.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from autotune.graph.expressions import substituted
from autotune.graph.operations import Attention, Convolution, Graph, Map, Normaliser, Operation, Window
from autotune.graph.tensors import Tensor, View, merged_axes, views_of
from autotune.problems.operand import slice_step


def share_storage(graph: Graph) -> Graph:
    """Goes from the last copy to the first, so that nested concatenations all end up in the outermost."""
    storage = _Storage(graph)
    operations = storage.operations
    for number in reversed(range(len(operations))):
        copy = copied(operations[number])
        if copy and (storage.move(*copy, number) or storage.move(*copy[::-1], number)):
            del operations[number]
    while sum(map(storage.widen, operations)):  # A chain of residuals takes several walks.
        pass
    return replace(graph, operations=tuple(one for old in operations.values() for one in _with_residual_alike(old)))


def can_lie_in(whole: View, place: View, users: Iterable[Operation | None]) -> bool:
    """Whether these operations could work on a whole tensor in a `place` of another. The caller, as None, cannot."""
    moving = _Move.of(whole, place)
    return moving is not None and all(one and moving.operation(one) for one in users)


class _Storage:
    """A graph's operations by their numbers, while its tensors move."""

    def __init__(self, graph: Graph) -> None:
        self.operations: dict[int, Operation] = dict(enumerate(_with_copies_joined(graph.operations)))
        self._static = graph.static
        self._fixed = graph.static | {view.tensor for view in (*graph.inputs.values(), *graph.outputs.values())}
        self._users: dict[Tensor, set[int]] = defaultdict(set)
        for number, operation in self.operations.items():
            for tensor in (*operation.inputs, operation.output.tensor):
                self._users[tensor].add(number)

    def move(self, whole: View, place: View, copy: int | None = None) -> bool:
        """Moves a tensor if all its users can follow, but for the `copy` that this makes needless."""
        if whole.tensor in self._fixed or place.tensor in self._static or not (moving := _Move.of(whole, place)):
            return False
        others = self._users[whole.tensor] - {copy}
        moved = {other: found for other in others if (found := moving.operation(self.operations[other]))}
        if len(moved) < len(others):
            return False
        self.operations |= moved
        self._users[place.tensor] = (self._users[place.tensor] | others) - {copy}
        return True

    def widen(self, number: int) -> bool:
        """Moves the narrower of the tensors of a convolution's residual and output into one as wide as the other."""
        layer = self.operations[number]
        if not (isinstance(layer, Convolution) and layer.residual and _on_slices(layer, {})):
            return False
        views = (around(view, layer.problem.layout) for view in (layer.residual, layer.output))
        narrow, wide = sorted(views, key=lambda view: view.size)
        place = wide.of(Tensor(wide.size, wide.dtype)).sliced(1, range(narrow.shape[1]))
        return narrow.size < wide.size and self.move(narrow, place)


def copied(operation: Operation) -> tuple[View, View] | None:
    """The source and the target of an operation that only copies."""
    if isinstance(operation, Map) and isinstance(operation.value, View) and not operation.reduction:
        return operation.value, operation.output
    return None


def _with_copies_joined(operations: Iterable[Operation]) -> list[Operation]:
    """Parts that a split gave and a concatenation takes in the same order become one copy."""
    kept: list[Operation] = []
    for operation in operations:
        first, second = copied(kept[-1]) if kept else None, copied(operation)
        for axis in range(first[0].rank) if first and second else ():
            source, target = (_joined(*pair, axis) for pair in zip(first or (), second or (), strict=True))
            if source and target:
                operation = Map(output=target, value=source, origins=kept.pop().origins)
                break
        kept.append(operation)
    return kept


def _joined(first: View, second: View, axis: int) -> View | None:
    """One view of two, if the second goes on where the first ends along an axis."""
    if first.rank != second.rank or not first.strides[axis]:
        return None
    length = first.shape[axis] + second.shape[axis]
    return first.sliced(axis, range(length)) if first.sliced(axis, range(first.shape[axis], length)) == second else None


class _Move:
    """Takes a whole tensor to a `place` in another, where its runs of `run` elements start `pitch` apart."""

    def __init__(self, tensor: Tensor, place: View, run: int, pitch: int) -> None:
        self._tensor, self._place, self._run, self._pitch = tensor, place, run, pitch

    @classmethod
    def of(cls, whole: View, place: View) -> "_Move | None":
        if whole.dtype != place.dtype or whole.size != whole.tensor.size or not whole.is_dense(whole.order):
            return None
        inner = place.transposed(whole.order)
        match merged_axes(inner.shape, [inner.strides]):
            case [run], [[1]]:
                return cls(whole.tensor, place, run, run)
            case [_, run], [[pitch, 1]] if pitch > run:
                return cls(whole.tensor, place, run, pitch)
        return None

    def operation(self, operation: Operation) -> Operation | None:
        """The operation on the new place, if it can work there."""
        own = {view for view in (operation.output, *operation.operands) if view.tensor is self._tensor}
        views = {view: found for view in own if (found := self._view(view))}
        if len(views) < len(own):
            return None
        output = views.get(operation.output, operation.output)
        match operation:
            case Map():
                return replace(operation, output=output, value=substituted(operation.value, views))
            case Window() | Normaliser() if own <= {operation.output, operation.input}:
                return replace(operation, output=output, input=views.get(operation.input, operation.input))
            case Attention() if own.isdisjoint((operation.output, *operation.masks)):
                query, key, value = (views.get(view, view) for view in operation.operands[:3])
                return replace(operation, query=query, key=key, value=value)
            case Convolution():
                return _on_slices(operation, views)
        return None

    def _view(self, view: View) -> View | None:
        """The same elements in the new place. There are none if an axis goes on from one run into the next."""
        row, start = divmod(view.offset, self._run)
        reaches = [(size - 1) * step for size, step in zip(view.shape, view.strides, strict=True) if step % self._run]
        lowest, highest = (start + sum(bound(one, 0) for one in reaches) for bound in (min, max))
        if lowest < 0 or highest >= self._run:
            return None
        strides = tuple(step if step % self._run else step // self._run * self._pitch for step in view.strides)
        return View(self._place.tensor, view.shape, strides, self._place.offset + row * self._pitch + start)


def _on_slices(convolution: Convolution, views: Mapping[View, View]) -> Convolution | None:
    problem, parameters = convolution.problem, views_of(convolution.weights, convolution.bias)
    if problem.kind not in ("2-D", "transposed") or not views.keys().isdisjoint(parameters):
        return None
    x, y = (views.get(view, view) for view in (convolution.input, convolution.output))
    residual = convolution.residual and views.get(convolution.residual, convolution.residual)
    if not all(channels_of(view, problem.layout) for view in (x, y, residual) if view):
        return None
    around_input, around_output = (_tensor_channels(view) * (view.size < view.tensor.size) for view in (x, y))
    problem = replace(problem, tensor_channels=(around_input, around_output))
    return replace(convolution, problem=problem, input=x, output=y, residual=residual)


def _tensor_channels(view: View) -> int:
    return view.tensor.size * view.shape[1] // view.size


def around(view: View, layout: str) -> View:
    """All the channels of the tensor that an image lies in."""
    batch, _, *size = view.shape
    return View.dense(view.tensor, (batch, _tensor_channels(view), *size), (0, 2, 3, 1) if layout == "nhwc" else None)


def channels_of(view: View, layout: str) -> range:
    """Which of its tensor's channels an image has: all, or an aligned slice. Any other view has none."""
    if view.rank != 4:
        return range(0)
    wide, channels, total = around(view, layout), view.shape[1], _tensor_channels(view)
    first = view.offset // max(1, wide.strides[1])
    aligned = total == channels or math.gcd(first, total) % slice_step(channels, view.dtype, layout) == 0
    fits = wide.size == view.tensor.size and first + channels <= total
    own = range(first, first + channels)
    return own if aligned and fits and wide.sliced(1, own) == view else range(0)


def _with_residual_alike(operation: Operation) -> Iterator[Operation]:
    """A kernel finds a residual by the output's index, so one whose tensor still has another width is copied."""
    output = operation.output
    if (
        isinstance(operation, Convolution)
        and operation.residual
        and operation.residual.tensor.size != output.tensor.size
    ):
        alike = output.of(Tensor(output.tensor.size, output.dtype))
        yield Map(output=alike, value=operation.residual, origins=())
        operation = replace(operation, residual=alike)
    yield operation
