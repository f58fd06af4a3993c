"""Tells the user which step overflowed, when a float32 model that runs in half gives infinities or NaNs.

No kernel checks anything. A call only glances at its outputs, and the step is found by running the network again.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.common.wording import printable, some_of
from autotune.graph.expressions import FLOAT, type_of
from autotune.graph.operations import Convolution, Graph, Operation
from autotune.graph.tensors import Tensor, View

#: How many elements of each output a call looks at, after the first.
SAMPLES = 2048
#: About how many bytes of intermediate results one run brings to the host.
MAX_BYTES = 2**28

#: Makes a graph ready for the device, as a `BoundNetwork` is.
Bind = Callable[[Graph], Any]


class OverflowWatch:
    """Decides after which of a model's calls to look for an overflow."""

    def __init__(self) -> None:
        self._is_first, self._is_over = True, False

    def suspects(self, inputs: Iterable[Any], outputs: Iterable[Any], to_host: Callable[[Any], Any]) -> bool:
        """Whether to look. Integers would hide a NaN, so a model that gives any is suspect in its first call.

        Only that call waits for outputs that lie on the device.
        """
        if self._is_over:
            return False
        is_first, self._is_first = self._is_first, False
        arrays = [y for y in (map(to_host, outputs) if is_first else outputs) if isinstance(y, np.ndarray) and y.size]
        floats = [y if is_first else y.flat[:: y.size // SAMPLES | 1] for y in arrays if y.dtype.kind == "f"]
        if not any(map(_is_spoilt, floats)):
            return is_first and len(floats) < len(arrays)
        given = (x for x in map(to_host, inputs) if isinstance(x, np.ndarray) and x.dtype.kind == "f")
        self._is_over = all(np.isfinite(x).all() for x in given)
        return self._is_over


class Tracing:
    """Runs a graph as a `BoundNetwork` does, and warns of an overflow that reaches an output or becomes an integer."""

    steps = ()

    def __init__(self, bind: Bind, graph: Graph) -> None:
        self._bind, self._graph = bind, graph

    def on_host(self, inputs: Sequence[NDArray[Any]]) -> Any:
        graph = self._graph
        floats = [
            one for one in graph.operations if type_of(one.output) == FLOAT and one.output.tensor not in graph.static
        ]
        ends = {view.tensor for view in graph.outputs.values()}
        ends.update(*(one.inputs for one in graph.operations if type_of(one.output) != FLOAT))
        last = self._results([one for one in floats if one.output.tensor in ends], inputs)
        if spoilt := [one.output.tensor for one, y in last if _is_spoilt(y)]:
            finite = all(np.isfinite(x).all() for x in inputs)
            causes = self._causes(floats, inputs) if finite else {}
            if found := next((causes[tensor] for tensor in spoilt if tensor in causes), None):
                warnings.warn(_message(found), RuntimeWarning, stacklevel=2)
        return self._bind(graph).on_host(inputs)

    def _causes(self, operations: Sequence[Operation], inputs: Sequence[NDArray[Any]]) -> dict[Tensor, Operation]:
        """For each tensor that an overflow has spoilt, the operation that overflowed."""
        causes: dict[Tensor, Operation] = {}
        for one, y in self._results(operations, inputs):
            if np.isfinite(y).all():
                continue
            # A sum may overflow into a NaN. Elsewhere that comes of the model's own arithmetic, as may a mask of -inf.
            overflows = one.output.dtype == "float16" and (isinstance(one, Convolution) or np.isposinf(y).any())
            if cause := next((causes[tensor] for tensor in one.inputs if tensor in causes), one if overflows else None):
                causes.setdefault(one.output.tensor, cause)
        return causes

    def _results(
        self, operations: Sequence[Operation], inputs: Sequence[NDArray[Any]]
    ) -> Iterator[tuple[Operation, NDArray[Any]]]:
        """What each operation writes. The graph runs up to a few of them at a time, with their tensors as outputs."""
        graph, batches = self._graph, dict[int, list[Operation]]()
        for one, total in zip(operations, np.cumsum([one.output.tensor.bytes for one in operations]), strict=True):
            batches.setdefault(total // MAX_BYTES, []).append(one)
        for batch in batches.values():
            tensors = list(dict.fromkeys(one.output.tensor for one in batch))
            outputs = {str(number): View.dense(tensor, [tensor.size]) for number, tensor in enumerate(tensors)}
            first = graph.operations[: graph.operations.index(batch[-1]) + 1]
            arrays = self._bind(replace(graph, outputs=outputs, operations=first, checks=())).on_host(inputs)
            filled = {tensor: replace(tensor, data=array) for tensor, array in zip(tensors, arrays, strict=True)}
            yield from ((one, one.output.of(filled[one.output.tensor]).values) for one in batch)


def _is_spoilt(values: NDArray[Any]) -> bool:
    """Whether it has a NaN or an infinity. Models give -inf on purpose."""
    return not values.max() < np.inf


def _message(operation: Operation) -> str:
    step = "the conversion of an input"
    if origins := operation.origins:
        step = f"the step {origins[0].name!r:.60} ({some_of([origin.operator for origin in origins])})"
    remedy = 'use precision="bf16", which has the range of float32, or leave precision out'
    return printable(f"the results are wrong, because {step} passes 65504, the largest float16; {remedy}")
