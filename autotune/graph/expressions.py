"""Elementwise arithmetic on views of tensors, which becomes one generated function in a kernel."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autotune.problems.precisions import BFLOAT16


class Function(NamedTuple):
    #: OpenCL C with a `{}` for each argument. kernels/graph/operands.h has the functions that are not built in.
    code: str
    exact: Callable[..., Any]


FUNCTIONS = {
    "add": Function("{} + {}", np.add),
    "subtract": Function("{} - {}", np.subtract),
    "multiply": Function("{} * {}", np.multiply),
    "divide": Function("{} / {}", np.divide),
    "power": Function("pow({}, {})", np.power),
    "minimum": Function("minimum({}, {})", np.minimum),
    "maximum": Function("maximum({}, {})", np.maximum),
    "if_positive": Function("{} > 0 ? {} : {}", lambda test, yes, no: np.where(test > 0, yes, no)),
    "abs": Function("fabs({})", np.abs),
    "round": Function("rint({})", np.rint),
    "to_half": Function("to_half({})", lambda x: np.float64(np.float16(x))),
    "to_bfloat": Function("to_bfloat({})", lambda x: np.asarray(x).astype(BFLOAT16).astype(np.float64)),
    "sigmoid": Function("1 / (1 + exp(-({})))", lambda x: 1 / (1 + np.exp(-x))),
    "erf": Function("erf({})", np.vectorize(math.erf)),
    **{
        name: Function(name + "({})", getattr(np, name))
        for name in ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "floor", "ceil")
    },
}


class Node:
    """What an expression is made of, besides numbers: a `Call`, or an operand such as a view."""

    def __add__(self, other: "Expression") -> "Call":
        return call("add", self, other)

    def __sub__(self, other: "Expression") -> "Call":
        return call("subtract", self, other)

    def __mul__(self, other: "Expression") -> "Call":
        return call("multiply", self, other)

    def __truediv__(self, other: "Expression") -> "Call":
        return call("divide", self, other)


Expression = Node | float


@dataclass(frozen=True, eq=False)
class Call(Node):
    """Calls may share arguments, so they are compared by identity, and each is visited once."""

    function: str
    arguments: tuple[Expression, ...]

    @cached_property
    def nodes(self) -> tuple[Expression, ...]:
        """Everything in it, each after its own arguments."""
        return (*dict.fromkeys(node for argument in self.arguments for node in nodes_of(argument)), self)


def call(function: str, *arguments: Expression) -> Call:
    return Call(function, arguments)


def nodes_of(expression: Expression) -> tuple[Expression, ...]:
    return expression.nodes if isinstance(expression, Call) else (expression,)


def fold(expression: Expression, leaf: Callable[[Any], Any], combine: Callable[..., Any]) -> Any:
    """Maps each number and operand by `leaf`, and each call by `combine(function, *mapped arguments)`."""
    results: dict[Expression, Any] = {}
    for node in nodes_of(expression):
        if isinstance(node, Call):
            results[node] = combine(node.function, *map(results.get, node.arguments))
        else:
            results[node] = leaf(node)
    return results[expression]


def substituted(expression: Expression, replacements: Mapping[Any, Expression]) -> Expression:
    result: Expression = fold(expression, lambda leaf: replacements.get(leaf, leaf), call)
    return result


def evaluate(expression: Expression, operands: Mapping[Any, Any]) -> Any:
    """In float64, given an array for each operand."""
    with np.errstate(all="ignore"):
        return fold(expression, lambda leaf: operands.get(leaf, leaf), lambda name, *of: FUNCTIONS[name].exact(*of))


def as_code(expression: Expression, operands: Mapping[Any, str]) -> str:
    """The body of an OpenCL C function that returns it, given the code for each operand."""
    lines: list[str] = []

    def assigned(function: str, *arguments: str) -> str:
        lines.append(f"  const float t{len(lines)} = {FUNCTIONS[function].code.format(*arguments)};\n")
        return f"t{len(lines) - 1}"

    result = fold(expression, lambda leaf: operands.get(leaf) or literal(leaf), assigned)
    return "".join(lines) + f"  return {result};\n"


def literal(number: float) -> str:
    with np.errstate(over="ignore"):
        single = np.float32(number)
    return f"{float(single):.9e}f" if np.isfinite(single) else f"as_float({int(single.view(np.uint32))}u)"
