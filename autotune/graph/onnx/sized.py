"""An ONNX model's nodes once the sizes of its inputs are known: which must run, and which of those the device can."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

from onnx import GraphProto, NodeProto, TypeProto, helper

from autotune.common.documents import context
from autotune.common.wording import printable
from autotune.graph.builder import EMPTY, GraphBuilder
from autotune.graph.expressions import C_TYPES
from autotune.graph.onnx.node import Node, dtype_of, shape_of
from autotune.graph.onnx.operators import OPERATORS, translate
from autotune.graph.operations import Graph, Origin
from autotune.graph.tensors import Tensor, View
from autotune.layers.network import Unsupported
from autotune.layers.onnx_file import attributes_of, graphs_of, name_of, operator_of
from autotune.layers.onnx_shapes import Scope
from autotune.layers.onnx_tensors import MAX_FOR_SIZES

#: Earlier opsets broadcast in another way.
FIRST_OPSET = 7
#: The reason for a node that only follows another node's cause.
UNSIZED = "its sizes depend on the data"


@dataclass(frozen=True, eq=False)
class Running:
    """A node that each call must compute, because its value depends on the data or on chance."""

    proto: NodeProto
    #: The tensors that it reads, but for constants, and those that it gives.
    reads: Sequence[str]
    gives: Sequence[str]

    @property
    def operator(self) -> str:
        return operator_of(self.proto)


class SizedModel:
    """The `nodes` that lead from the `given` tensors to the `outputs`.

    The given ones are the model's inputs, and whatever a call has computed so far. None stands for the inferred type.
    """

    def __init__(
        self,
        scope: Scope,
        nodes: Iterable[NodeProto],
        given: Mapping[str, TypeProto | None],
        outputs: Sequence[str],
        new_builder: Callable[[], GraphBuilder],
    ) -> None:
        self.scope, self.given, self.outputs, self._new_builder = scope, given, outputs, new_builder
        self.nodes = needed(list(self._walk(nodes)), outputs, given)
        self._read = {*outputs, *(name for node in self.nodes for name in node.reads)}
        self._builder, self._views = self._begin(given)
        #: Why the device cannot run a node.
        self.refused = self._translate(self.nodes, self._builder, self._views)

    def whole(self) -> Graph | None:
        """The graph from all that is given to all outputs, if the device can run it."""
        if self.refused or self.foreign_tensors():
            return None
        return self._finish(self._builder, self._views, self.outputs)

    def region(self, nodes: Sequence[Running], inputs: Iterable[str], outputs: Sequence[str]) -> Graph:
        """The graph of some nodes that the device can run."""
        builder, views = self._begin(inputs)
        if refused := self._translate(nodes, builder, views):
            raise Unsupported(described(refused))
        return self._finish(builder, views, outputs)

    def foreign_tensors(self) -> list[str]:
        """A remark on each input and output that the device cannot hold."""
        return [
            f"the {kind} {name!r:.60} is {fault}"
            for kind, names in (("input", self.given), ("output", self.outputs))
            for name in names
            if (fault := self._fault(name))
        ]

    def _fault(self, name: str) -> str | None:
        if (dtype := dtype_of(self.scope, name)) not in C_TYPES:
            return dtype
        sizes = self.scope.sizes(name)
        return "of a size that depends on the data" if sizes is None else None if all(sizes) else "empty"

    def _walk(self, nodes: Iterable[NodeProto]) -> Iterator[Running]:
        """Finds all sizes. An `If` whose condition follows from them gives way to its branch."""
        scope = self.scope
        for node in nodes:
            if (branch := _branch_taken(node, scope)) is not None:
                yield from self._walk(_inlined(branch, node))
                continue
            scope.walk([node := _without_empty_parts(node, scope)])
            gives = list(filter(None, node.output))
            if not scope.is_constant(gives[0]):
                yield Running(node, [name for name in scope.sources(gives[0]) if not scope.is_constant(name)], gives)
            for name in gives:
                if kind := self.given.get(name):
                    scope.give(name, kind)

    def _begin(self, inputs: Iterable[str]) -> tuple[GraphBuilder, dict[str, View]]:
        builder, scope = self._new_builder(), self.scope
        held = (name for name in inputs if not self._fault(name))
        return builder, {name: builder.input(name, shape_of(scope, name), dtype_of(scope, name)) for name in held}

    def _translate(self, nodes: Sequence[Running], builder: GraphBuilder, views: dict[str, View]) -> dict[Running, str]:
        """Adds the nodes to the graph, and gives those that cannot run. What they would compute gets a stand-in."""
        refused, scope = {}, self.scope
        for node in nodes:
            name, wanted = name_of(node.proto), [one for one in node.gives if one in self._read]
            with context(f"node {name!r:.60}"):
                try:
                    self._check(node, wanted)
                    for one in set(node.reads) - views.keys():
                        shape = shape_of(scope, one)
                        views[one] = View.dense(Tensor(math.prod(shape), dtype_of(scope, one)), shape)
                    builder.begin(Origin(name, node.proto.op_type), dtype_of(scope, node.gives[0]))
                    views |= translate(Node(node.proto, scope, views, builder), wanted)
                except Unsupported as reason:
                    refused[node] = str(reason)
        return refused

    def _check(self, node: Running, wanted: Sequence[str]) -> None:
        if node.operator not in OPERATORS and node.operator not in ("Shape", "Size"):
            raise Unsupported("there is no such kernel")
        if self.scope.opset < FIRST_OPSET:
            raise Unsupported(f"the opset is {self.scope.opset}, and not {FIRST_OPSET} or later")
        if any(self.scope.sizes(name) is None for name in node.reads):
            raise Unsupported(UNSIZED)
        if not all(size for name in (*node.reads, *wanted) for size in shape_of(self.scope, name)):
            raise Unsupported(EMPTY)

    def _finish(self, builder: GraphBuilder, views: Mapping[str, View], outputs: Sequence[str]) -> Graph:
        results: dict[str, tuple[View, str]] = {}
        for name in outputs:
            key = name
            while key in results:  # An output that is listed twice comes back twice.
                key += "_"
            results[key] = views.get(name) or builder.constant(self.scope.value(name)), dtype_of(self.scope, name)
        return builder.finish(results)


def needed(nodes: Sequence[Running], names: Iterable[str], at_hand: Collection[str] = ()) -> list[Running]:
    """Those of the nodes that must run to give the named tensors, in their order."""
    missing, found = set(names).difference(at_hand), []
    for node in reversed(nodes):
        if not missing.isdisjoint(node.gives):
            missing.update(name for name in node.reads if name not in at_hand)
            found.append(node)
    return found[::-1]


def described(refused: Mapping[Running, str]) -> str:
    """Each reason once, with the operators that it applies to and the name of the first such node."""
    groups: dict[str, list[Running]] = {}
    for node, reason in refused.items():
        groups.setdefault(reason, []).append(node)
    followers = groups.pop(UNSIZED, ())
    causes = [
        f"{', '.join(dict.fromkeys(node.operator for node in nodes))}, because {reason} "
        f"(as in {name_of(nodes[0].proto)!r:.60})"
        for reason, nodes in groups.items()
    ]
    return printable("; ".join(causes + [f"{len(followers)} node(s) whose sizes depend on the data"] * bool(followers)))


def _branch_taken(node: NodeProto, scope: Scope) -> GraphProto | None:
    """The branch of an `If` whose condition is a constant."""
    with suppress(Unsupported):
        if operator_of(node) == "If" and node.input:
            taken = "then_branch" if scope.value(node.input[0], MAX_FOR_SIZES).any() else "else_branch"
            return attributes_of(node).get(taken)
    return None


def _inlined(branch: GraphProto, node: NodeProto) -> list[NodeProto]:
    """The nodes that take the place of an `If`. They are renamed, since another branch may use the same names."""
    branch, prefix = copy(branch), f"{next(filter(None, node.output))}/"
    own = {one.name for one in branch.initializer}.union(*(one.output for one in branch.node)) - {""}
    for graph in graphs_of(branch):
        for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
            value.name = prefix * (value.name in own) + value.name
        for one in graph.node:
            one.name = one.name and prefix + one.name
            for names in (one.input, one.output):
                names[:] = [prefix * (name in own) + name for name in names]
    stored = (helper.make_node("Constant", [], [one.name], value=one) for one in branch.initializer)
    pairs = zip(branch.output, node.output, strict=False)
    return [*stored, *branch.node, *(helper.make_node("Identity", [one.name], [name]) for one, name in pairs if name)]


def _without_empty_parts(node: NodeProto, scope: Scope) -> NodeProto:
    """A `Concat` with only the inputs that have elements, so that nothing needs to compute the others."""
    if operator_of(node) == "Concat" and (parts := [name for name in node.input if all(scope.sizes(name) or ())]):
        (node := copy(node)).input[:] = parts
    return node
