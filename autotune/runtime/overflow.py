"""Tells the user which step overflowed, when a float32 model that runs in half gives infinities or NaNs.

No kernel checks anything. A call only glances at its outputs, and the step is found by running the network again.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.common.wording import printable, some_of
from autotune.graph.expressions import FLOAT, Call, nodes_of, type_of
from autotune.graph.operations import Convolution, Graph, Map, Operation
from autotune.graph.tensors import Tensor, View, constant_value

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
        floats = [y if is_first else y.ravel()[:: y.size // SAMPLES | 1] for y in arrays if y.dtype.kind == "f"]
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

    def on_host(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        graph = self._graph
        varying = (one for one in graph.operations if one.output.tensor not in graph.static)
        floats = [one for one in varying if type_of(one.output) == FLOAT]
        ends = {view.tensor for view in graph.outputs.values()}
        ends.update(*(one.inputs for one in graph.operations if type_of(one.output) != FLOAT))
        last = [one for one in floats if one.output.tensor in ends]
        filled = self._run(graph.operations, [*graph.outputs.values(), *(one.output for one in last)], inputs)
        spoilt = [one.output.tensor for one in last if _is_spoilt(filled(one.output))]
        if spoilt and all(np.isfinite(x).all() for x in inputs):
            causes = self._causes(floats, inputs)
            if found := next((causes[tensor] for tensor in spoilt if tensor in causes), None):
                warnings.warn(_message(found), RuntimeWarning, stacklevel=2)
        return list(map(filled, graph.outputs.values()))

    def _causes(self, operations: Sequence[Operation], inputs: Sequence[NDArray[Any]]) -> dict[Tensor, Operation]:
        """For each tensor that an overflow has spoilt, the operation that overflowed. It looks at a few at a time."""
        batches, causes = dict[int, list[Operation]](), dict[Tensor, Operation]()
        for one, total in zip(operations, np.cumsum([one.output.tensor.bytes for one in operations]), strict=True):
            batches.setdefault(total // MAX_BYTES, []).append(one)
        for batch in batches.values():
            first = self._graph.operations[: self._graph.operations.index(batch[-1]) + 1]
            filled = self._run(first, [one.output for one in batch], inputs)
            for one in batch:
                if not np.isfinite(y := filled(one.output)).all():
                    earlier = (causes[tensor] for tensor in one.inputs if tensor in causes)
                    if cause := next(earlier, one if _has_overflowed(one, y) else None):
                        causes.setdefault(one.output.tensor, cause)
        return causes

    def _run(
        self, operations: tuple[Operation, ...], views: Sequence[View], inputs: Sequence[NDArray[Any]]
    ) -> Callable[[View], NDArray[Any]]:
        """Runs some of the graph's operations, and gives a function from each of these views to its values."""
        tensors = list(dict.fromkeys(view.tensor for view in views))
        outputs = {str(number): View.dense(tensor, [tensor.size]) for number, tensor in enumerate(tensors)}
        arrays = self._bind(replace(self._graph, outputs=outputs, operations=operations, checks=())).on_host(inputs)
        filled = {tensor: replace(tensor, data=array) for tensor, array in zip(tensors, arrays, strict=True)}
        return lambda view: view.of(filled[view.tensor]).values


def _has_overflowed(operation: Operation, result: NDArray[Any]) -> bool:
    """Whether a result that is not finite comes of half's range, and not of the model's own infinity or NaN."""
    if (operation.problem if isinstance(operation, Convolution) else operation.output).dtype != "float16":
        return False
    if not isinstance(operation, Map):  # A convolution may overflow into a NaN.
        return isinstance(operation, Convolution) or bool(np.isposinf(result).any())
    constants = (constant_value(leaf) for leaf in nodes_of(operation.value) if not isinstance(leaf, Call))
    return bool(np.isinf(result).any()) and all(one is None or np.isfinite(one).all() for one in constants)


def _is_spoilt(values: NDArray[Any]) -> bool:
    """Whether it has a NaN or an infinity. Models give -inf on purpose."""
    return not values.max() < np.inf


def _message(operation: Operation) -> str:
    step = "the conversion of an input"
    if origins := operation.origins:
        step = f"the step {origins[0].name!r:.60} ({some_of([origin.operator for origin in origins])})"
    remedy = 'use precision="bf16", which has the range of float32, or leave precision out'
    return printable(f"the results are wrong, because {step} passes 65504, the largest float16; {remedy}")
