"""Lets a tensor that is copied into a concatenation lie there from the start.

Maps and windows take any strides, so this holds where only those write and read it. A DenseNet block then fills one
tensor, of which each layer reads a longer slice.
"""

from collections import defaultdict
from dataclasses import replace

from autotune.graph.expressions import substituted
from autotune.graph.operations import Graph, Map, Operation, Window
from autotune.graph.tensors import Tensor, View


def write_in_place(graph: Graph) -> Graph:
    """Goes from the last copy to the first, so that nested concatenations all end up in the outermost."""
    operations: dict[int, Operation] = dict(enumerate(graph.operations))
    fixed = graph.static | {view.tensor for view in (*graph.inputs.values(), *graph.outputs.values())}
    users: dict[Tensor, set[int]] = defaultdict(set)
    for number, operation in operations.items():
        for tensor in (*operation.inputs, operation.output.tensor):
            users[tensor].add(number)

    for number in reversed(range(len(operations))):
        copy = operations[number]
        if not (isinstance(copy, Map) and isinstance(whole := copy.value, View)) or copy.reduction:
            continue
        place = copy.output
        is_whole = whole.size == whole.tensor.size < place.tensor.size and whole.is_dense(place.order)
        if not is_whole or whole.dtype != place.dtype or not fixed.isdisjoint([whole.tensor, place.tensor]):
            continue
        others = users[whole.tensor] - {number}
        moved = {other: found for other in others if (found := _moved(operations[other], whole, place))}
        if len(moved) == len(others) and others.isdisjoint(users[place.tensor]):  # No kernel reads what it writes.
            operations |= moved
            users[place.tensor] = (users[place.tensor] | others) - {number}
            del operations[number]
    return replace(graph, operations=tuple(operations.values()))


def _moved(operation: Operation, whole: View, place: View) -> Operation | None:
    """The operation with its slices of `whole` as the same slices of `place`, if it has no other views of that."""
    views = {}
    for view in (operation.output, *operation.operands):
        if view.tensor is whole.tensor:
            start = [
                view.offset // step % size if step else 0 for size, step in zip(whole.shape, whole.strides, strict=True)
            ]
            old, views[view] = whole, place
            for axis, (first, size) in enumerate(zip(start, view.shape, strict=False)):
                old, views[view] = (one.sliced(axis, range(first, first + size)) for one in (old, views[view]))
            if old != view or any(a + b > size for a, b, size in zip(start, view.shape, whole.shape, strict=True)):
                return None
    output = views.get(operation.output, operation.output)
    if isinstance(operation, Map):
        return replace(operation, output=output, value=substituted(operation.value, views))
    if isinstance(operation, Window):
        return replace(operation, output=output, input=views.get(operation.input, operation.input))
    return None
