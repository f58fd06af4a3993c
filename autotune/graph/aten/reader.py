"""Translates the nodes of an ATen graph, one at a time."""

import operator
from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch import fx

from autotune.common.errors import InputError
from autotune.graph.aten.attention import ATTENTION
from autotune.graph.aten.call import Call
from autotune.graph.aten.elementwise import ELEMENTWISE
from autotune.graph.aten.movement import COPIES, VIEWS
from autotune.graph.aten.products import CONVOLUTIONS, PRODUCTS
from autotune.graph.aten.reductions import REDUCTIONS
from autotune.graph.aten.windows import WINDOWS
from autotune.graph.builder import GraphBuilder
from autotune.graph.expressions import C_TYPES
from autotune.graph.operations import Graph, Origin
from autotune.graph.tensors import Shape, Tensor, View
from autotune.layers.network import Unsupported, wrong_type

OPERATORS = ELEMENTWISE | VIEWS | COPIES | CONVOLUTIONS | PRODUCTS | ATTENTION | REDUCTIONS | WINDOWS


def operator_of(node: fx.Node) -> str:
    """The name of a node's operator, without its overload and without "aten". Other nodes have none."""
    name, _, overload = str(node.target).rpartition(".")
    if name == "aten.as_strided" and _keeps_places(node):  # Global pooling only sets the strides of its axes of size 1.
        return "alias"
    # A view with another type reinterprets the bytes.
    return name.removeprefix("aten.") if node.op == "call_function" and overload != "dtype" else ""


def _keeps_places(node: fx.Node) -> bool:
    before, after = (
        [(str(size), str(size) == "1" or str(stride)) for size, stride in zip(x.shape, x.stride(), strict=True)]
        for x in (node.args[0].meta["val"], node.meta["val"])
    )
    return before == after and not any(one is not None for one in node.args[3:])


def is_convolution(node: fx.Node) -> bool:
    return operator_of(node) in CONVOLUTIONS


def is_view(node: fx.Node) -> bool:
    return operator_of(node.args[0] if node.target is operator.getitem else node) in VIEWS


class AtenReader:
    """The nodes have their traced values. `concrete` gives the number for a size, which may be symbolic.

    `precision` gives that of a convolution or a matrix product. `weights` are the inputs that seldom change.
    """

    def __init__(
        self,
        layout: str,
        concrete: Callable[[Any], int],
        precision: Callable[[fx.Node], str],
        weights: Container[fx.Node],
    ) -> None:
        self._weights = weights
        self._builder, self._concrete, self._precision = GraphBuilder(layout, None), concrete, precision
        self._values: dict[fx.Node, Any] = {}

    def input(self, node: fx.Node, strides: Shape | None = None, offset: int = 0) -> None:
        """Makes a node's tensor an input of the graph. By default it has the strides that were traced."""
        traced = node.meta["val"]
        if (dtype := _dtype(traced)) not in C_TYPES:
            raise wrong_type(dtype)
        if traced.layout != torch.strided or traced.is_neg():
            raise Unsupported("its input is not a dense tensor")
        shape, strides = self.sizes(traced.shape), self.sizes(traced.stride()) if strides is None else strides
        extent = offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        view = View(Tensor(extent, dtype), shape, tuple(strides), offset)
        self._values[node] = self._builder.strided_input(node.name, view, is_weight=node in self._weights)

    def add(self, node: fx.Node) -> None:
        """Adds a node's operations, or raises `InputError` with the reason why it cannot run.

        A tensor that it reads and that no earlier node has given becomes an input.
        """
        if node.target is operator.getitem and node.args[0] in self._values:
            self._values[node] = self._values[node.args[0]][node.args[1]]
            return
        if (name := operator_of(node)) not in OPERATORS:
            raise Unsupported(f"its operator is {node.target}")
        traced = node.meta["val"]
        first = traced[0] if isinstance(traced, tuple | list) else traced
        if (dtype := _dtype(first)) not in C_TYPES:
            raise wrong_type(dtype)
        arguments, keywords = fx.map_arg((node.args, node.kwargs), self._value)
        self._builder.begin(Origin(node.name, name), dtype)
        call = Call(self._builder, self.sizes(first.shape), dtype, self._precision(node) if "float" in dtype else "")
        self._builder.checks.clear()
        try:
            found = OPERATORS[name](call, *arguments, **keywords)
        except InputError:
            raise
        except (TypeError, ValueError, IndexError) as error:  # A translator takes only the overloads that it knows.
            raise Unsupported(f"it has arguments that we do not take ({error})") from None
        if self._builder.checks:  # A region does not wait for its results, so it could not raise the error.
            raise Unsupported("PyTorch must check its indices or its divisors")
        if not isinstance(found, View) and any(user.args[1] >= len(found) for user in node.users):
            raise Unsupported("its indices or its statistics are used")
        self._values[node] = found

    def finish(self, outputs: Sequence[fx.Node]) -> Graph:
        """The graph that gives these nodes' tensors, each with its traced type and strides."""
        results = {node.name: (self._values[node], _dtype(node.meta["val"])) for node in outputs}
        strides = {node.name: self.sizes(node.meta["val"].stride()) for node in outputs}
        orders = {
            name: tuple(sorted(range(len(own)), key=own.__getitem__, reverse=True)) for name, own in strides.items()
        }
        return self._builder.finish(results, orders)

    def sizes(self, traced: Sequence[Any]) -> Shape:
        return tuple(map(self._concrete, traced))

    def _value(self, node: fx.Node) -> Any:
        if node not in self._values:
            if isinstance(traced := node.meta.get("val"), torch.SymInt | int):
                return self._concrete(traced)
            if not isinstance(traced, torch.Tensor):
                raise Unsupported("it takes a number that is known only when it runs")
            self.input(node)
        return self._values[node]


def _dtype(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")
