"""Activations and casts, and arithmetic and logic with broadcasting."""

import math
from collections.abc import Callable
from functools import partial

from autotune.graph import formulas, indexing
from autotune.graph.expressions import Expression, call, type_of
from autotune.graph.onnx.node import Node, Translator, dtype_of
from autotune.graph.passes.fuse_maps import MAX_INPUTS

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
#: The same for those that give or take booleans.
TESTS: dict[str, Callable[..., Expression]] = {
    "Not": formulas.logical_not,
    "BitwiseNot": formulas.bitwise_not,
    "IsNaN": formulas.is_nan,
    "IsInf": lambda x, detect_negative=1, detect_positive=1: (
        (call("equal", x, -math.inf) & bool(detect_negative)) | (call("equal", x, math.inf) & bool(detect_positive))
    ),
}
#: Functions that combine any number of tensors in turn.
COMBINING = {"Add": "add", "Sum": "add", "Sub": "subtract", "Mul": "multiply", "Min": "minimum", "Max": "maximum"}
COMBINING |= {prefix + name.title(): name for name in ("and", "or", "xor") for prefix in ("", "Bitwise")}
COMPARISONS = {"Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge"}


def _unary(function: Callable[..., Expression], node: Node) -> Expression:
    return function(node.view(), **node.attributes)


def _combined(function: str, node: Node) -> Expression:
    result = node.operand(0)
    for index in range(1, len(node.proto.input)):
        if index % (MAX_INPUTS - 1) == 0:  # A kernel takes only so many tensors.
            result = node.builder.map(result, node.shape, type_of(result))
        result = call(function, result, node.operand(index))
    return result


def _clipped(node: Node) -> Expression:
    bounds = (
        node.operand(index) if node.has(index) else node.attributes.get(name, default)
        for index, name, default in ((1, "min", -math.inf), (2, "max", math.inf))
    )
    return formulas.clip(node.view(), *bounds)


def _compared(name: str, node: Node) -> Expression:
    return formulas.COMPARISONS[name](node.operand(0), node.operand(1))


def _divided(node: Node) -> Expression:
    a, b = node.operand(0), indexing.divisor(node.builder, node.operand(1), node.view(1).shape)
    if node.proto.op_type == "Div":
        return call("divide", a, b)
    return call("fmod", a, b) if node.attributes.get("fmod") else formulas.remainder(a, b)


def _power(node: Node) -> Expression:
    is_number = node.is_constant(1) and node.constant(1).size == 1
    return formulas.power(node.operand(0), float(node.constant(1).item()) if is_number else node.operand(1))


def _cast(node: Node) -> Expression:
    return formulas.converted(node.view(), dtype_of(node.scope, node.proto.input[0]), node.dtype)


def _mapped(expression: Callable[[Node], Expression]) -> Translator:
    return lambda node: node.builder.map(expression(node), node.shape)


ARITHMETIC: dict[str, Translator] = {
    **{name: _mapped(partial(_unary, function)) for name, function in (UNARY | TESTS).items()},
    **{name: _mapped(partial(_compared, function)) for name, function in COMPARISONS.items()},
    **{name: _mapped(partial(_combined, function)) for name, function in COMBINING.items()},
    "Mean": _mapped(lambda node: call("divide", _combined("add", node), float(len(node.proto.input)))),
    **dict.fromkeys(("Div", "Mod"), _mapped(_divided)),
    "com.microsoft.Gelu": _mapped(lambda node: formulas.gelu(node.view())),
    "com.microsoft.BiasGelu": _mapped(lambda node: formulas.gelu(node.view() + node.operand(1))),
    "com.microsoft.QuickGelu": _mapped(lambda node: UNARY["Swish"](node.view(), node.attributes.get("alpha", 1.702))),
    "Pow": _mapped(_power),
    "Where": _mapped(lambda node: call("where", *map(node.operand, range(3)))),
    "Clip": _mapped(_clipped),
    "PRelu": _mapped(lambda node: formulas.leaky_relu(node.view(), node.operand(1))),
    **dict.fromkeys(("Cast", "CastLike"), _mapped(_cast)),
}
