"""Activations and normalisations, spelled with the graph's own operations. Every reader uses these."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from autotune.graph import taps
from autotune.graph.builder import GraphBuilder
from autotune.graph.expressions import Expression, Node, call
from autotune.graph.tensors import Shape, View


def clip(x: Expression, low: Expression, high: Expression) -> Node:
    return call("minimum", call("maximum", x, low), high)


def power(base: Expression, exponent: Expression) -> Expression:
    if exponent in (2.0, 3.0):  # Products are much faster than pow.
        return reduce(partial(call, "multiply"), [base] * (2 if exponent == 2 else 3))
    return call("power", base, exponent)


def leaky_relu(x: Node, slope: Expression) -> Node:
    return call("if_positive", x, x, x * slope)


def elu(x: Node, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Node:
    """ELU. With a `scale` it is SELU, and with an `input_scale` of 1 / alpha it is CELU."""
    return call("if_positive", x, x, call("expm1", x * input_scale) * alpha) * scale


def gelu(x: Node, approximate: str = "none") -> Node:
    if approximate == "tanh":
        return x * 0.5 * (call("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1.0)
    return x * 0.5 * (call("erf", x * math.sqrt(0.5)) + 1.0)


def silu(x: Node) -> Node:
    return x * call("sigmoid", x)


def hard_sigmoid(x: Node, alpha: float = 1 / 6, beta: float = 0.5) -> Node:
    return clip(x * alpha + beta, 0.0, 1.0)


def hard_swish(x: Node) -> Node:
    return x * hard_sigmoid(x)


def softplus(x: Node) -> Node:
    """log(1 + exp(x)), in a form that does not overflow."""
    return call("maximum", x, 0.0) + call("log1p", call("exp", call("abs", x) * -1.0))


def mish(x: Node) -> Node:
    return x * call("tanh", softplus(x))


#: The functions of one tensor that have no settings, by their usual names.
UNARY: dict[str, Callable[[Node], Node]] = {
    **{name: partial(call, name) for name in ("abs", "sqrt", "exp", "log", "erf", "sin", "cos")},
    **{name: partial(call, name) for name in ("floor", "ceil", "round", "sigmoid", "tanh")},
    "neg": lambda x: x * -1.0,
    "reciprocal": lambda x: call("divide", 1.0, x),
    "relu": lambda x: call("maximum", x, 0.0),
    "hardswish": hard_swish,
    "softplus": softplus,
    "softsign": lambda x: x / (call("abs", x) + 1.0),
    "mish": mish,
}


def by_channel(x: View) -> Shape:
    """The shape in which a value for each channel broadcasts against `x`."""
    return (*x.shape[1:2], *[1] * (x.rank - 2))


def mean(builder: GraphBuilder, value: Expression, shape: Shape, axes: Sequence[int]) -> View:
    """The mean along some axes, which are kept with size 1."""
    share = 1 / math.prod(shape[axis] for axis in axes)
    return builder.reduce(call("multiply", value, share), shape, axes, "sum")


def softmax(builder: GraphBuilder, x: View, axes: Sequence[int], *, logarithm: bool = False) -> View:
    shifted = x - builder.reduce(x, x.shape, axes, "max")
    total = builder.reduce(call("exp", shifted), x.shape, axes, "sum")
    return builder.map(shifted - call("log", total) if logarithm else call("exp", shifted) / total, x.shape)


def normalised(
    builder: GraphBuilder,
    x: View,
    axes: Sequence[int],
    epsilon: float,
    scale: Expression | None = None,
    bias: Expression | None = None,
) -> tuple[View, View, View]:
    """Normalises `x` by its own statistics along some axes. Gives the result, the mean and the inverse deviation."""
    centre = mean(builder, x, x.shape, axes)
    centred = x - centre
    inverse = call("divide", 1.0, call("sqrt", mean(builder, centred * centred, x.shape, axes) + epsilon))
    y = centred * inverse if scale is None else centred * inverse * scale
    return builder.map(y if bias is None else y + bias, x.shape), centre, builder.map(inverse, centre.shape, "float32")


def group_norm(
    builder: GraphBuilder, x: View, groups: int, epsilon: float, scale: View | None = None, bias: View | None = None
) -> View:
    """Group normalisation. The scale and the bias have a value for each channel, or for each group."""
    grouped = builder.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    channels = (*grouped.shape[:3], *[1] * (x.rank - 2))

    def group_mean(value: Expression) -> View:
        """Each channel is summed by itself first, so that loads are adjacent in either layout."""
        return mean(builder, mean(builder, value, grouped.shape, range(3, grouped.rank)), channels, [2])

    def for_each_channel(value: Expression) -> View:
        return builder.reshape(builder.map(value, channels, "float32"), (*x.shape[:2], *channels[3:]))

    def in_groups(one: View) -> View:
        return builder.reshape(one, (groups, one.size // groups, *channels[3:]))

    centre = for_each_channel(group_mean(grouped))
    centred = grouped - builder.reshape(centre, channels)
    deviation = call("sqrt", group_mean(centred * centred) + epsilon)
    y = (x - centre) * for_each_channel(call("divide", in_groups(scale) if scale else 1.0, deviation))
    return builder.map(y + for_each_channel(in_groups(bias)) if bias else y, x.shape)


def batch_norm(
    x: View, scale: Expression, bias: Expression, centre: Expression, variance: Expression, epsilon: float
) -> Node:
    """Batch normalisation by stored statistics. Views among them have the shape `by_channel(x)`."""
    return (x - centre) * call("divide", scale, call("sqrt", call("add", variance, epsilon))) + bias


def local_response_norm(builder: GraphBuilder, x: View, size: int, alpha: float, beta: float, bias: float) -> View:
    across = taps.pooling(x.shape[1], x.shape[1], size, padding=((size - 1) // 2, size // 2), count_padding=True)
    means = builder.window(builder.map(x * x, x.shape, "float32"), {1: across}, dtype="float32")
    return builder.map(x * call("power", means * alpha + bias, -beta), x.shape)
