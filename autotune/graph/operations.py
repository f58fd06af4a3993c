"""The kinds of operation that a graph has. Each becomes one step of the Plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from autotune.graph.expressions import Expression, Node
from autotune.graph.tensors import Tensor, View, views_of
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import PLAIN, UNBOUNDED, ActivationConstants
from autotune.problems.quantized import UNROUNDED, Quantization, RoundedSums

Reduction = Literal["sum", "prod", "max", "min"]
#: Which rows of a softmax give zeros in the place of NaN: none, those whose inputs are all -infinity, or any.
EmptyRows = Literal["masked", "nan"] | None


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

    @property
    def results(self) -> tuple[Tensor, ...]:
        """The tensors that it writes. Only a block can have one besides its output's."""
        return (self.output.tensor,)


@dataclass(frozen=True, kw_only=True, eq=False)
class Map(Operation):
    """An expression for each element. All of its views have the output's shape.

    With a `reduction`, the output is broadcast along the reduced axes, which so have the stride 0. The expression has
    the output's type, or both are floats.
    """

    value: Expression
    reduction: Reduction | None = None

    @cached_property
    def operands(self) -> tuple[View, ...]:
        return views_of(self.value)


@dataclass(frozen=True, eq=False)
class Statistic(Node):
    """In an expression, the sum or the maximum of a term over a row."""

    term: Expression
    is_maximum: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class RowMap(Operation):
    """An expression for each element, and of statistics of its row. Each of those may use the ones before it."""

    value: Expression
    statistics: tuple[Statistic, ...]
    #: The axes that a row runs along.
    axes: tuple[int, ...]

    @cached_property
    def operands(self) -> tuple[View, ...]:
        return tuple(dict.fromkeys(views_of(*(one.term for one in self.statistics), self.value)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Normaliser(Operation):
    """The scale and the shift that normalise each group of an image's channels by its own mean and variance.

    The input is [images][pixels][channels]. The output is float32: the scales and then the shifts, each
    [images][groups][channels of a group]. They include the gain and the bias, whose views have that shape too.
    """

    input: View
    epsilon: float
    gain: Expression
    bias: Expression

    @cached_property
    def used(self) -> tuple[View, ...]:
        return tuple(dict.fromkeys(views_of(self.gain, self.bias)))

    @property
    def operands(self) -> tuple[View, ...]:
        return self.input, *self.used


@dataclass(frozen=True, eq=False)
class Taps:
    """Along one axis: the inputs that each output reads, and their weights. Both are [outputs][taps]."""

    #: -1 where there is none.
    indices: NDArray[np.int64]
    weights: NDArray[np.float64] | float = 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Window(Operation):
    """A weighted sum or a maximum over a separable window: pooling, resizing, padding or gathering.

    Integers have no weights.
    """

    input: View
    #: By axis. Along the others, each output reads its own place.
    taps: Mapping[int, Taps]
    reduction: Reduction = "sum"
    #: The output where a window has no input at all.
    fill: float = 0.0

    @property
    def operands(self) -> tuple[View, ...]:
        return (self.input,)


#: In the expressions of a gate and of attention, this stands for what the step before has computed.
ARGUMENT = Node()


@dataclass(frozen=True, eq=False)
class Dense:
    """A fully connected layer. Its weights and its bias are those of the 1×1 convolution that it stands for."""

    weights: Expression
    bias: Expression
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
        return views_of(self.value)

    @property
    def operands(self) -> tuple[View, ...]:
        first, second = self.first, self.second
        return self.input, *self.used, *views_of(first.weights, first.bias, second.weights, second.bias)


@dataclass(frozen=True, kw_only=True, eq=False)
class Attention(Operation):
    """softmax(score(query keyᵀ)) value. Its views are matrices, after the same axes for the heads."""

    query: View
    key: View
    value: View
    #: An expression of each product, and of masks that are [heads][queries][keys].
    score: Expression
    empty_rows: EmptyRows
    #: Those of its products, where it runs as two.
    precision: str
    layout: str

    @cached_property
    def masks(self) -> tuple[View, ...]:
        return views_of(self.score)

    @property
    def operands(self) -> tuple[View, ...]:
        return self.query, self.key, self.value, *self.masks


@dataclass(frozen=True, kw_only=True, eq=False)
class Convolution(Operation):
    """Its views are [N, C, H, W] or [N, C, D, H, W], and dense in the problem's layout, or else as its storages say.

    The weights are [groups][filters][channels] and the kernel's axes, or [groups][channels][filters] if it is
    transposed. They and the bias are expressions while passes fold into them, and dense views afterwards.
    """

    problem: Problem
    input: View
    weights: Expression
    bias: Expression
    #: The nodes that were folded into those two.
    folded: tuple[Origin, ...] = ()
    constants: ActivationConstants = UNBOUNDED
    residual: View | None = None
    #: The scales and shifts of its problem's prologue.
    affine: View | None = None

    @property
    def operands(self) -> tuple[View, ...]:
        return self.input, *filter(None, [self.residual, self.affine]), *views_of(self.weights, self.bias)

    @property
    def is_linear(self) -> bool:
        """Whether it has no activation."""
        return self.problem.epilogue.activation == PLAIN.activation and self.constants == UNBOUNDED


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantizedConvolution(Convolution):
    """An int8 convolution. Its bias is int32 until the weights are stored, and then `Quantization.packed`."""

    quantization: Quantization
    real_bias: NDArray[np.float64]
    rounded: RoundedSums = UNROUNDED


@dataclass(frozen=True)
class Graph:
    """Operations in the order in which they run. Its inputs and outputs are the caller's memory."""

    inputs: Mapping[str, View]
    outputs: Mapping[str, View]
    operations: tuple[Operation, ...]
    #: The inputs that seldom change, such as the parameters of a PyTorch model.
    weights: frozenset[Tensor] = frozenset()
    #: The faults that each call checks for. If there are any, a last output has a boolean for each: its absence.
    checks: tuple[str, ...] = ()

    @cached_property
    def static(self) -> frozenset[Tensor]:
        """The constants, the weights, and all that is computed from those alone, and so need not be in each call."""
        varying = {view.tensor for view in (*self.inputs.values(), *self.outputs.values())} - self.weights
        for operation in self.operations:
            if not varying.isdisjoint(operation.inputs):
                varying.update(operation.results)
        return frozenset(tensor for one in self.operations for tensor in (*one.inputs, *one.results)) - varying
