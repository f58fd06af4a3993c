"""Proves that two expressions in one operand are the same function of every real number.

A minimum, a maximum or a test splits the number line where it changes sides. On each piece an expression is then a
polynomial with exact coefficients. Its variables are the operand, and calls such as erf(x / √2), which stay whole.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from autotune.graph.expressions import Expression, Node, evaluate, fold

#: A coefficient for each product of variables, which are numbered. None of them is zero.
Polynomial = dict[tuple[int, ...], Fraction]

ONE: Polynomial = {(): Fraction(1)}
X: Polynomial = {(0,): Fraction(1)}
LARGEST = Fraction(float(np.finfo(np.float32).max))
#: The proof gives up at a product with more terms or factors, or with longer coefficients. That bounds the work.
MAX_TERMS, MAX_FACTORS, MAX_BITS = 32, 8, 4096


def are_equal(first: Expression, second: Expression, x: Node, meaning: Callable[[float], Fraction] = Fraction) -> bool:
    """Whether they provably agree for all `x`, infinities and NaN too. `meaning` gives each number's exact value."""
    special = {x: np.array([-math.inf, math.inf, math.nan])}
    if not np.array_equal(evaluate(first, special), evaluate(second, special), equal_nan=True):
        return False
    pieces = [(-LARGEST, LARGEST)]
    while pieces:
        piece = _Piece(*pieces.pop(), meaning)
        try:
            if piece.expanded(first) != piece.expanded(second):
                return False
        except _Corner as corner:
            (place,) = corner.args
            pieces += [(piece.low, place), (place, place), (place, piece.high)]
        except _Unprovable:
            return False
    return True


class _Unprovable(Exception):
    """An expression has a call that this algebra does not know."""


class _Corner(Exception):
    """A test changes sides inside a piece, at the place that it carries."""


class _Piece:
    """The numbers strictly between two ends, or one number if those are equal."""

    def __init__(self, low: Fraction, high: Fraction, meaning: Callable[[float], Fraction]) -> None:
        self.low, self.high, self._meaning = low, high, meaning
        self._variables: dict[tuple[str, tuple[frozenset[Any], ...]], int] = {}

    def expanded(self, expression: Expression) -> Polynomial:
        result: Polynomial = fold(expression, self._leaf, self._call)
        return result

    def _leaf(self, leaf: Expression) -> Polynomial:
        if isinstance(leaf, Node):
            return X if self.low < self.high else _scaled(ONE, self.low)
        return _scaled(ONE, self._meaning(leaf)) if math.isfinite(leaf) else self._whole(str(leaf))

    def _call(self, function: str, *arguments: Polynomial) -> Polynomial:
        match function, arguments:
            case "add" | "subtract", (a, b):
                return _sum(a, _scaled(b, 1 if function == "add" else -1))
            case "multiply", (a, b) if _is_small(product := _product(a, b)):
                return product
            case "divide", (a, b) if b.keys() == {()}:
                return _scaled(a, 1 / b[()])
            case "divide", (a, b):  # By 1 + exp(u), which is a product with sigmoid(-u).
                exponent = self._exponent(_sum(b, _scaled(ONE, -1)))
                return self._call("multiply", a, self._call("sigmoid", _scaled(exponent, -1)))
            case "sigmoid", (a,):
                return _scaled(_sum(ONE, self._whole("tanh", _scaled(a, Fraction(1, 2)))), Fraction(1, 2))
            case "tanh" | "erf" | "exp", _:
                return self._whole(function, *arguments)
            case "minimum" | "maximum", (a, b) if b == self._whole("inf" if function == "minimum" else "-inf"):
                return a
            case "minimum" | "maximum", (a, b):
                return a if self._is_positive(_sum(a, _scaled(b, -1))) == (function == "maximum") else b
            case "if_positive", (test, a, b):
                return a if self._is_positive(test) else b
            case "abs", (a,):
                return _scaled(a, 1 if self._is_positive(a) else -1)
        raise _Unprovable

    def _whole(self, function: str, *arguments: Polynomial) -> Polynomial:
        """The variable that stands for a call."""
        key = function, tuple(frozenset(one.items()) for one in arguments)
        return {(self._variables.setdefault(key, len(self._variables) + 1),): Fraction(1)}

    def _exponent(self, value: Polynomial) -> Polynomial:
        """The u of a polynomial that is exp(u)."""
        for (function, arguments), number in self._variables.items():
            if function == "exp" and value == {(number,): 1}:
                return dict(arguments[0])
        raise _Unprovable

    def _is_positive(self, value: Polynomial) -> bool:
        """Whether a straight line lies above zero on this piece."""
        if not value.keys() <= {(), (0,)}:
            raise _Unprovable
        offset, slope = value.get((), Fraction(0)), value.get((0,), Fraction(0))
        if slope and self.low < -offset / slope < self.high:
            raise _Corner(-offset / slope)
        return offset + slope * (self.low + self.high) / 2 > 0


def _sum(*parts: Polynomial) -> Polynomial:
    total: Polynomial = defaultdict(Fraction)
    for factors, coefficient in (term for part in parts for term in part.items()):
        total[factors] += coefficient
    return {factors: coefficient for factors, coefficient in total.items() if coefficient}


def _scaled(value: Polynomial, factor: Fraction | int) -> Polynomial:
    return {factors: coefficient * factor for factors, coefficient in value.items() if factor}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    return _sum(*({tuple(sorted(i + j)): a[i] * b[j]} for i in a for j in b))


def _is_small(value: Polynomial) -> bool:
    bits = sum(part.bit_length() for one in value.values() for part in one.as_integer_ratio())
    return len(value) <= MAX_TERMS and max(map(len, value), default=0) <= MAX_FACTORS and bits <= MAX_BITS
