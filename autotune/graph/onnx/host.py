"""The steps of a network that ONNX Runtime runs on the host."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from onnx import helper, numpy_helper

from autotune.common.documents import context
from autotune.graph.builder import EMPTY
from autotune.graph.onnx.products import PRODUCTS
from autotune.graph.onnx.sized import Running, described
from autotune.layers import onnx_runtime
from autotune.layers.onnx_file import DTYPES, inner_graphs, is_convolution, name_of
from autotune.layers.onnx_shapes import OWN_RULES, Scope
from autotune.layers.onnx_tensors import widened
from autotune.problems.operand import MAX_ELEMENTS

#: Only a step with one of these, with a convolution or with control flow gets threads, and is rewritten.
HEAVY = {*PRODUCTS, "LSTM", "GRU", "RNN", "MatMulInteger", "QLinearMatMul", "RoiAlign", "STFT", "DFT"}
TOO_SMALL = "it is too little work to pay for copies to the device"


class HostStep:
    """Nodes that run as one session. `refused` has the reason for each that the device cannot run."""

    #: It has no kernel of ours.
    choice = None
    is_planned = True

    def __init__(
        self,
        scope: Scope,
        nodes: Sequence[Running],
        inputs: Sequence[str],
        outputs: Sequence[str],
        refused: Mapping[Running, str],
    ) -> None:
        self._scope, self._nodes, self.inputs, self.outputs = scope, nodes, inputs, outputs
        causes = {node: refused[node] for node in nodes if node in refused}
        self.name = next((name_of(node.proto) for node in (*causes, *nodes)), outputs[0])
        self.reason = described(causes) or TOO_SMALL
        inner = [one for node in nodes for graph in inner_graphs(node.proto) for one in graph.node]
        #: The names of the convolutions among its nodes, and inside them.
        self.convolutions = [name_of(one) for one in (*(node.proto for node in nodes), *inner) if is_convolution(one)]
        is_heavy = bool(inner or self.convolutions) or any(node.operator in HEAVY for node in nodes)
        self._is_light = not is_heavy or EMPTY in causes.values()  # Some rewrites fail on empty tensors.
        # ONNX Runtime needs sizes for a Scan and to expand a function, but refuses those that ONNX infers otherwise.
        self._declares_sizes = bool(inner) or not any(node.operator in OWN_RULES for node in nodes)
        self._expected = {name: tuple(sizes) for name in outputs if (sizes := scope.sizes(name)) is not None}
        self._session: onnx_runtime.Session | None = None
        #: How long its latest run took.
        self.time_us: float | None = None

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Its outputs, from values on the host that include its inputs."""
        given = {name: widened(values[name]) for name in self.inputs}
        with context(f"step {self.name!r:.60}"):
            self._session = self._session or self._load(given)
            start = time.perf_counter()
            results = self._session(given)
        self.time_us = 1e6 * (time.perf_counter() - start)
        return {name: self._scope.narrowed(name, y) for name, y in zip(self.outputs, results, strict=True)}

    def gave_other_sizes(self, values: Mapping[str, Any]) -> bool:
        """Whether a result's size differs from the inferred one, with which the steps after it were planned."""
        return any(values[name].shape != shape for name, shape in self._expected.items())

    def report(self) -> dict[str, Any]:
        step = {"name": self.name, "operators": [node.proto.op_type for node in self._nodes], "kernel": "ONNX Runtime"}
        return step | {"source": "host", "reason": self.reason, "time_us": self.time_us}

    def _load(self, given: Mapping[str, Any]) -> onnx_runtime.Session:
        """A session that holds its constants, and whose inputs have the types of these values."""
        scope = self._scope
        for name in {name for node in self._nodes for name in node.proto.input}:
            if scope.is_constant(name) and scope.tensor(name).elem_type in DTYPES:
                scope.value(name)  # A constant that is computed is so computed only once.
        graph, inputs = scope.graph_for(self.outputs, given, MAX_ELEMENTS)
        for index, value in reversed(list(enumerate(graph.input))):
            if value.name not in given:
                graph.initializer.append(numpy_helper.from_array(inputs[value.name], value.name))
                del graph.input[index]
            elif value.type.HasField("tensor_type"):
                sizes = scope.sizes(value.name) if self._declares_sizes else None
                value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, sizes))
        model = onnx_runtime.loadable(graph, scope.opsets)
        return onnx_runtime.session_for(model, light=self._is_light, spinning=False)


class Unplanned(HostStep):
    """The rest of a network, which is planned when a call has found its sizes.

    Its `run` computes only what the rest will be given, from what the steps before it were given.
    """

    is_planned = False

    def report(self) -> dict[str, Any]:
        reason = "its sizes depend on the data, so a call plans it"
        return super().report() | {"kernel": "", "source": "unplanned", "reason": reason, "time_us": None}
