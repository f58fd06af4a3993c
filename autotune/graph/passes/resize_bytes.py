"""Lets a window read bytes where it would read their cast to floats, so a camera's frame is never converted whole."""

from collections import Counter
from dataclasses import replace

from autotune.graph.expressions import Call
from autotune.graph.operations import Graph, Map, Operation, Window
from autotune.graph.tensors import Tensor, View


def resize_bytes(graph: Graph) -> Graph:
    readers = Counter(tensor for operation in graph.operations for tensor in operation.inputs)
    readers.update(view.tensor for view in graph.outputs.values())
    casts: dict[Tensor, Operation] = {}
    kept: dict[Operation, None] = {}
    for operation in graph.operations:
        if _casts_bytes(operation) and readers[operation.output.tensor] == 1:
            casts[operation.output.tensor] = operation
        elif isinstance(operation, Window) and (source := casts.get(operation.input.tensor)):
            del kept[source]
            origins = source.origins + operation.origins
            operation = replace(operation, input=operation.input.of(source.inputs[0]), origins=origins)
        kept[operation] = None
    return replace(graph, operations=tuple(kept))


def _casts_bytes(operation: Operation) -> bool:
    """Whether it fills a tensor of floats with the bytes at the same places. Every type of float holds them exactly."""
    if not (isinstance(operation, Map) and isinstance(value := operation.value, Call) and value.function == "to_float"):
        return False
    output, (source,) = operation.output, value.arguments
    is_whole = output.size == output.tensor.size and "float" in output.dtype and not operation.reduction
    is_in_place = isinstance(source, View) and source == output.of(source.tensor)
    return is_whole and is_in_place and operation.inputs[0].dtype in ("uint8", "int8")
