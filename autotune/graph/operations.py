"""The kinds of operation that a graph has. Each becomes one step of the Plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from autotune.graph.expressions import Expression, Node, nodes_of
from autotune.graph.tensors import Tensor, View
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import PLAIN, UNBOUNDED, ActivationConstants

Reduction = Literal["sum", "max"]


@dataclass(frozen=True)
class Origin:
    """A node of the user's model."""

    name: str
    operator: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Operation:
    output: View
    #: The nodes that it computes, or helps to compute.
    origins: tuple[Origin, ...]

    @property
    def operands(self) -> tuple[View, ...]:
        raise NotImplementedError

    @cached_property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys(view.tensor for view in self.operands))


@dataclass(frozen=True, kw_only=True, eq=False)
class Map(Operation):
    """An expression for each element. All of its views have the output's shape.

    With a `reduction`, the output is broadcast along the reduced axes, which so have the stride 0.
    """

    value: Expression
    reduction: Reduction | None = None

    @cached_property
    def operands(self) -> tuple[View, ...]:
        return tuple(node for node in nodes_of(self.value) if isinstance(node, View))


@dataclass(frozen=True, eq=False)
class Taps:
    """Along one axis: the inputs that each output reads, and their weights. Both are [outputs][taps]."""

    #: -1 where there is none.
    indices: NDArray[np.int64]
    weights: NDArray[np.float64] | float = 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Window(Operation):
    """A weighted sum or a maximum over a separable window: pooling, resizing, padding or gathering."""

    input: View
    #: By axis. Along the others, each output reads its own place.
    taps: Mapping[int, Taps]
    reduction: Reduction = "sum"
    #: The output where a window has no input at all.
    fill: float = 0.0

    @property
    def operands(self) -> tuple[View, ...]:
        return (self.input,)


#: In a gate's expressions, this stands for what the step before has computed.
ARGUMENT = Node()


@dataclass(frozen=True, eq=False)
class Dense:
    """A fully connected layer. Its weights are [outputs][inputs]."""

    weights: NDArray[Any]
    bias: NDArray[Any]
    activation: Expression


@dataclass(frozen=True, kw_only=True, eq=False)
class Gate(Operation):
    """Squeeze and excitation: each image's channels are pooled and pass two layers, which give each channel a gate.

    Its views are [images][pixels][channels]. The output is an elementwise expression of the gates and of other views.
    """

    input: View
    #: The factor of the pooled sums.
    scale: float
    first: Dense
    second: Dense
    value: Expression = ARGUMENT

    @cached_property
    def used(self) -> tuple[View, ...]:
        return tuple(node for node in nodes_of(self.value) if isinstance(node, View))

    @property
    def operands(self) -> tuple[View, ...]:
        return self.input, *self.used


@dataclass(frozen=True, kw_only=True, eq=False)
class Convolution(Operation):
    """Its views are [N, C, H, W] or [N, C, D, H, W], and dense in the problem's layout."""

    problem: Problem
    input: View
    weights: NDArray[Any]
    bias: NDArray[Any]
    constants: ActivationConstants = UNBOUNDED
    residual: View | None = None

    @property
    def operands(self) -> tuple[View, ...]:
        return (self.input,) if self.residual is None else (self.input, self.residual)

    @property
    def is_linear(self) -> bool:
        """Whether it has no activation."""
        return self.problem.epilogue.activation == PLAIN.activation and self.constants == UNBOUNDED


@dataclass(frozen=True)
class Graph:
    """Its operations are in the order in which they run. Its inputs and outputs are dense, in C's order."""

    inputs: Mapping[str, View]
    outputs: Mapping[str, View]
    operations: tuple[Operation, ...]
