"""Activations, and arithmetic with broadcasting."""

import math
from collections.abc import Callable
from functools import partial

from autotune.graph import formulas
from autotune.graph.expressions import Expression, call
from autotune.graph.onnx.node import Node, Translator, dtype_of
from autotune.graph.passes.fuse_maps import MAX_INPUTS
from autotune.layers.network import Unsupported

#: Functions of one tensor, whose keywords are the operators' attributes.
UNARY: dict[str, Callable[..., Expression]] = {
    **{{"hardswish": "HardSwish"}.get(name, name.title()): function for name, function in formulas.UNARY.items()},
    "LeakyRelu": lambda x, alpha=0.01: formulas.leaky_relu(x, alpha),
    "ThresholdedRelu": lambda x, alpha=1.0: call("if_positive", x - alpha, x, 0.0),
    "Elu": formulas.elu,
    "Celu": lambda x, alpha=1.0: formulas.elu(x, alpha, input_scale=1 / alpha),
    "Selu": lambda x, alpha=1.67326319, gamma=1.05070102: formulas.elu(x, alpha, gamma),
    "Gelu": formulas.gelu,
    "Swish": lambda x, alpha=1.0: x * call("sigmoid", x * alpha),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: formulas.hard_sigmoid(x, alpha, beta),
}
#: Functions that combine any number of tensors in turn.
COMBINING = {"Add": "add", "Sum": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}
COMBINING |= {"Min": "minimum", "Max": "maximum"}


def _unary(function: Callable[..., Expression], node: Node) -> Expression:
    return function(node.view(), **node.attributes)


def _combined(function: str, node: Node) -> Expression:
    result = node.operand(0)
    for index in range(1, len(node.proto.input)):
        if index % (MAX_INPUTS - 1) == 0:  # A kernel takes only so many tensors.
            result = node.builder.map(result, node.shape, "float32")
        result = call(function, result, node.operand(index))
    return result


def _clipped(node: Node) -> Expression:
    bounds = (
        node.operand(index) if node.has(index) else node.attributes.get(name, default)
        for index, name, default in ((1, "min", -math.inf), (2, "max", math.inf))
    )
    return formulas.clip(node.view(), *bounds)


def _cast(node: Node) -> Expression:
    source, target = (dtype_of(node.scope, name) for name in (node.proto.input[0], node.proto.output[0]))
    if "float" not in target:
        raise Unsupported(f"it casts to {target}")
    rounding = {"float16": "to_half", "bfloat16": "to_bfloat"}.get(target)
    return call(rounding, node.view()) if rounding and "float" in source and source != target else node.view()


def _mapped(expression: Callable[[Node], Expression]) -> Translator:
    return lambda node: node.builder.map(expression(node), node.shape)


ARITHMETIC: dict[str, Translator] = {
    **{name: _mapped(partial(_unary, function)) for name, function in UNARY.items()},
    **{name: _mapped(partial(_combined, function)) for name, function in COMBINING.items()},
    "Mean": _mapped(lambda node: call("divide", _combined("add", node), float(len(node.proto.input)))),
    "Pow": _mapped(lambda node: formulas.power(node.operand(0), node.operand(1))),
    "Clip": _mapped(_clipped),
    "PRelu": _mapped(lambda node: formulas.leaky_relu(node.view(), node.operand(1))),
}
CASTS: dict[str, Translator] = {"Cast": _mapped(_cast), "CastLike": _mapped(_cast)}
