"""Activations, casts, and arithmetic with broadcasting."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from autotune.graph import formulas
from autotune.graph.aten.call import Call, Translator
from autotune.graph.expressions import Expression, Node, call
from autotune.graph.tensors import View


def _scaled(x: Expression, factor: float) -> Expression:
    return x if factor == 1 else call("multiply", x, factor)


def _clamp(x: Node, low: Expression | None = None, high: Expression | None = None) -> Expression:
    return formulas.clip(x, -math.inf if low is None else low, math.inf if high is None else high)


def _softplus(x: Node, beta: float = 1.0, threshold: float = 20.0) -> Expression:
    return call("if_positive", x * beta - threshold, x, formulas.softplus(x * beta) / beta)


#: Each takes the operator's arguments, with floats for numbers.
FORMULAS: dict[str, Callable[..., Expression]] = {
    **formulas.UNARY,
    **{name: partial(call, name) for name in ("minimum", "maximum", "expm1", "log1p")},
    "add": lambda x, y, alpha=1.0: call("add", x, _scaled(y, alpha)),
    "sub": lambda x, y, alpha=1.0: call("subtract", x, _scaled(y, alpha)),
    "rsub": lambda x, y, alpha=1.0: call("subtract", y, _scaled(x, alpha)),
    "mul": partial(call, "multiply"),
    "div": partial(call, "divide"),
    "pow": formulas.power,
    "rsqrt": lambda x: call("divide", 1.0, call("sqrt", x)),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "hardtanh": lambda x, low=-1.0, high=1.0: _clamp(x, low, high),
    "leaky_relu": lambda x, slope=0.01: formulas.leaky_relu(x, slope),
    "_prelu_kernel": formulas.leaky_relu,
    "elu": formulas.elu,
    "celu": lambda x, alpha=1.0: formulas.elu(x, alpha, 1.0, 1 / alpha),
    "gelu": formulas.gelu,
    "silu": formulas.silu,
    "hardsigmoid": formulas.hard_sigmoid,
    "softplus": _softplus,
}


def _mapped(formula: Callable[..., Expression], op: Call, *arguments: Any, **keywords: Any) -> View:
    def number(value: Any) -> Any:
        return float(value) if isinstance(value, int) else value

    value = formula(*map(number, arguments), **{name: number(one) for name, one in keywords.items()})
    return op.builder.map(value, op.shape)


def _cast(op: Call, x: View, **_: object) -> View:
    rounding = {"float16": "to_half", "bfloat16": "to_bfloat"}.get(op.dtype)
    return x if x.dtype == op.dtype else op.builder.map(call(rounding, x) if rounding else x, op.shape)


ELEMENTWISE: dict[str, Translator] = {name: partial(_mapped, formula) for name, formula in FORMULAS.items()}
ELEMENTWISE["_to_copy"] = _cast
