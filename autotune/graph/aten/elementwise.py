"""Activations and casts, and arithmetic and logic with broadcasting and with PyTorch's promotion of types."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from autotune.graph import formulas, indexing
from autotune.graph.aten.call import Call, Translator
from autotune.graph.expressions import C_TYPES, FLOAT, INTEGERS, Expression, Node, call, cast, type_of
from autotune.graph.tensors import View
from autotune.layers.network import wrong_type


def _scaled(x: Expression, factor: float) -> Expression:
    return x if factor == 1 else call("multiply", x, factor)


def _clamp(x: Node, low: Expression | None = None, high: Expression | None = None) -> Expression:
    return formulas.clip(x, -math.inf if low is None else low, math.inf if high is None else high)


def _softplus(x: Node, beta: float = 1.0, threshold: float = 20.0) -> Expression:
    return call("if_positive", x * beta - threshold, x, formulas.softplus(x * beta) / beta)


def _lerp(start: Node, end: Node, weight: Expression) -> Expression:
    """It starts from the nearer end, so that it meets both exactly."""
    span = end - start
    return call("where", call("less", weight, 0.5), start + span * weight, end - span * call("subtract", 1.0, weight))


#: Each takes the operator's arguments, converted to the type of its result.
FORMULAS: dict[str, Callable[..., Expression]] = {
    **formulas.UNARY,
    **{
        name: partial(call, name)
        for name in ("minimum", "maximum", "expm1", "log1p", "log2", "log10", "trunc", "atan2")
    },
    **{f"bitwise_{name}": partial(call, name) for name in ("and", "or", "xor")},
    **{f"logical_{name}": partial(call, name) for name in ("and", "or", "xor")},
    "bitwise_not": formulas.bitwise_not,
    "logical_not": formulas.logical_not,
    "add": lambda x, y, alpha=1.0: call("add", x, _scaled(y, alpha)),
    "sub": lambda x, y, alpha=1.0: call("subtract", x, _scaled(y, alpha)),
    "rsub": lambda x, y, alpha=1.0: call("subtract", y, _scaled(x, alpha)),
    "mul": partial(call, "multiply"),
    "addcmul": lambda x, y, z, value=1.0: call("add", x, call("multiply", _scaled(y, value), z)),
    "lerp": _lerp,
    "pow": formulas.power,
    "sign": lambda x: call("where", formulas.is_nan(x), 0, formulas.sign(x)),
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
#: The same for divisions, by their rounding modes or their own names.
DIVISIONS: dict[str | None, Callable[[Expression, Expression], Node]] = {
    None: partial(call, "divide"),
    "trunc": lambda a, b: call("trunc", y) if type_of(y := call("divide", a, b)) == FLOAT else y,
    "floor": formulas.floor_divide,
    "fmod": partial(call, "fmod"),
    "remainder": formulas.remainder,
}
#: Each takes the operator's arguments, converted to the type that they have in common.
TESTS: dict[str, Callable[..., Expression]] = {
    **formulas.COMPARISONS,
    "isnan": formulas.is_nan,
    "isinf": lambda x: call("equal", call("abs", cast(x, FLOAT)), math.inf),
}


def _promoted(value: Any, dtype: str) -> Any:
    """An argument for a computation in this type. Numbers beside integers take their type by themselves."""
    if isinstance(value, View):
        return cast(value, dtype)
    return float(value) if isinstance(value, int) and dtype not in INTEGERS else value


def _mapped(formula: Callable[..., Expression], op: Call, *arguments: Any, **keywords: Any) -> View:
    given = {name: _promoted(one, op.dtype) for name, one in keywords.items()}
    return op.builder.map(formula(*(_promoted(one, op.dtype) for one in arguments), **given), op.shape)


def _divided(op: Call, a: Expression, b: Expression, rounding_mode: str | None = None) -> View:
    divisor = indexing.divisor(op.builder, cast(b, op.dtype), op.shape)
    return op.builder.map(DIVISIONS[rounding_mode](_promoted(a, op.dtype), _promoted(divisor, op.dtype)), op.shape)


def _tested(formula: Callable[..., Expression], op: Call, *operands: Expression) -> View:
    likes = [
        torch.empty([1] * one.rank, dtype=getattr(torch, one.dtype), device="meta") if isinstance(one, View) else one
        for one in operands
    ]
    if (common := str(torch.result_type(likes[0], likes[-1])).removeprefix("torch.")) not in C_TYPES:
        raise wrong_type(common)
    converted = (formulas.converted(one, getattr(one, "dtype", FLOAT), common) for one in operands)
    return op.builder.map(formula(*converted), op.shape)


def _where(op: Call, condition: View, yes: Expression, no: Expression) -> View:
    return op.builder.map(call("where", condition, cast(yes, op.dtype), cast(no, op.dtype)), op.shape)


def _gated(op: Call, x: View, axis: int = -1) -> View:
    half = op.shape[axis]
    return op.builder.map(
        x.sliced(axis, range(half)) * call("sigmoid", x.sliced(axis, range(half, 2 * half))), op.shape
    )


def _cast(op: Call, x: View, **_: object) -> View:
    return x if x.dtype == op.dtype else op.builder.map(formulas.converted(x, x.dtype, op.dtype), op.shape)


ELEMENTWISE: dict[str, Translator] = {
    **{name: partial(_mapped, formula) for name, formula in FORMULAS.items()},
    **{name: partial(_tested, formula) for name, formula in TESTS.items()},
    **{name: partial(_divided, rounding_mode=name) for name in ("fmod", "remainder")},
    "div": _divided,
    "floor_divide": partial(_divided, rounding_mode="floor"),
    "glu": _gated,
    "where": _where,
    "masked_fill": lambda op, x, mask, value: _where(op, mask, value, x),
    "_to_copy": _cast,
}
