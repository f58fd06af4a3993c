"""Questions about the nodes of an ATen graph, and the two rewrites that regions need of it."""

import operator
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import torch
from torch import SymInt, Tensor, fx

from autotune.graph.aten.reader import is_convolution, is_view, operator_of
from autotune.graph.aten.resizing import resize
from autotune.graph.partition import Part


def traced(node: fx.Node) -> Any:
    """Its fake tensor or its symbolic size. A node that gives several tensors stands for the first."""
    value = node.meta.get("val")
    return value[0] if isinstance(value, tuple | list) and value else value


def sources_of(node: fx.Node, is_ours: bool = True) -> list[fx.Node]:
    """The nodes that it reads. We work sizes out from their symbols, and so need no node for one."""
    return [one for one in node.all_input_nodes if not (is_ours and isinstance(traced(one), SymInt | int))]


def weight_source(node: fx.Node, known: Container[fx.Node]) -> fx.Node | None:
    """The first of the `known` tensors that a convolution's weights come from, if they come from no others."""
    waiting, seen = [node.args[1]], dict[fx.Node, None]()
    while waiting:
        if (one := waiting.pop()) not in seen:
            if one not in known and (is_convolution(one) or one.op != "call_function"):
                return None
            seen[one] = None
            waiting += [] if one in known else reversed(sources_of(one))
    return next(filter(known.__contains__, seen), None)


def evaluate(
    node: fx.Node, values: dict[fx.Node, Any], concrete: Callable[[Any], int], call: Callable[..., Any]
) -> Any:
    """A node's value, given those in `values`, where it is kept too. `call` takes a node and its arguments."""
    if node not in values:
        if isinstance(traced(node), SymInt):
            return concrete(traced(node))
        arguments, keywords = fx.map_arg((node.args, node.kwargs), lambda one: evaluate(one, values, concrete, call))
        values[node] = call(node, *arguments, **keywords)
    return values[node]


def read_sizes_late(graph: fx.Graph) -> None:
    """Reads each dynamic size just before it is needed, from the latest tensor that has it.

    Tracing reads it from the first, which is often a convolution's result. That would then have to leave its region.
    """

    def sizes(node: fx.Node) -> list[str]:
        """As text, because comparing symbolic sizes would add a guard."""
        return list(map(str, value.shape)) if isinstance(value := node.meta.get("val"), Tensor) else []

    for read in graph.find_nodes(op="call_function", target=torch.ops.aten.sym_size.int):
        if read.users:
            min(read.users).prepend(read)
        node, wanted = read.prev, str(traced(read))
        while node is not read.args[0] and wanted not in sizes(node):
            node = node.prev
        if node is not read.args[0]:
            read.args = node, sizes(node).index(wanted)


def stitched(
    graph: fx.Graph, floating: Container[fx.Node], parts: Sequence[tuple[Part[fx.Node], Any]], call: Callable[..., Any]
) -> tuple[fx.Graph, bool]:
    """The graph with a `call` in the place of each part, on the arguments that come with it, which may hold nodes.

    It also tells whether that graph computes anything outside those calls.
    """
    result, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    ends: Mapping[fx.Node, Any] = {part.members[-1]: (part.outputs, arguments) for part, arguments in parts}
    members = {node for part, _ in parts for node in part.members}

    def copy(node: fx.Node) -> fx.Node:
        if node not in copies:
            copies[node] = result.node_copy(node, copy)
            if operator_of(node) == "autotune.resize":
                copies[node].target = resize
        return copies[node]

    for node in graph.nodes:
        if node in ends:
            outputs, arguments = ends[node]
            called = result.call_function(call, fx.map_arg(arguments, copy))
            copies |= {y: result.call_function(operator.getitem, (called, n)) for n, y in enumerate(outputs)}
        elif node not in floating and node not in members:
            copy(node)
    left = (node for node in copies if node.op == "call_function" and node not in members)
    return result, not all(is_view(node) or isinstance(traced(node), SymInt) for node in left)
