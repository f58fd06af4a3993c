"""The matrices of F(m, r), in exact rationals, from interpolation points (Toom-Cook).

The m outputs of a correlation of m + r − 1 inputs d with r weights g are

    y = output · ((weights · g) ⊙ (input · d))
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

Matrix = tuple[tuple[Fraction, ...], ...]

#: For each number of points, the magnitudes p that are used as ±p. Infinity is always a point, and so is 0
#: when the number is even. Opposite points share their even and odd parts, which halves the arithmetic, and
#: these magnitudes minimise `Transforms.amplification` among fractions with a one-digit numerator and denominator.
MAGNITUDES = {
    1: "",
    2: "",
    3: "1",
    4: "1",
    5: "3/8 9/7",
    6: "2/3 3/2",
    7: "2/7 6/7 7/4",
    8: "1/2 1 2",
    9: "2/9 2/3 9/8 9/4",
    10: "3/7 4/5 5/4 7/3",
}
MAX_POINTS = max(MAGNITUDES)


@dataclass(frozen=True)
class Transforms:
    input: Matrix
    weights: Matrix
    output: Matrix

    @cached_property
    def amplification(self) -> float:
        """The factor by which rounding errors exceed those of a direct convolution, for random inputs and weights."""
        total = sum(
            _squares(output) * _squares(weights) * _squares(inputs)
            for output, weights, inputs in zip(zip(*self.output, strict=True), self.weights, self.input, strict=True)
        )
        return math.sqrt(total / (len(self.output) * len(self.weights[0])))

    @cached_property
    def worst_amplification(self) -> float:
        """The `amplification` where one input is far larger than the rest, at the worst of its places in a tile."""
        outputs = len(self.output)
        totals = [Fraction(0)] * outputs
        for output, weights, inputs in zip(zip(*self.output, strict=True), self.weights, self.input, strict=True):
            for place, factor in enumerate(inputs):  # Patches overlap, so an input lies in several of them.
                totals[place % outputs] += _squares(output) * _squares(weights) * factor**2
        return math.sqrt(max(totals) / len(self.weights[0]))


def finite_points(count: int) -> list[Fraction]:
    """The finite ones among `count` interpolation points. The one that is left is infinity."""
    pairs = [sign * Fraction(magnitude) for magnitude in MAGNITUDES[count].split() for sign in (1, -1)]
    return pairs if count % 2 else [Fraction(0), *pairs]


@cache
def transforms(outputs: int, taps: int) -> Transforms:
    """The transforms of F(outputs, taps)."""
    size = outputs + taps - 1
    if taps == 1:  # One product for each output is already minimal.
        identity = tuple(tuple(Fraction(i == j) for j in range(size)) for i in range(size))
        return Transforms(identity, ((Fraction(1),),) * size, identity)

    points = finite_points(size)
    others = [[other for other in points if other != point] for point in points]
    # Lagrange's denominators go to the weights, which are transformed only once.
    denominators = [math.prod(p - other for other in rest) for p, rest in zip(points, others, strict=True)]
    scales = [*denominators, 1]
    return Transforms(
        input=(*((*_polynomial(rest), Fraction(0)) for rest in others), _polynomial(points)),
        weights=tuple(
            tuple(value / scale for value in row) for row, scale in zip(_evaluation(points, taps), scales, strict=True)
        ),
        output=tuple(zip(*_evaluation(points, outputs), strict=True)),
    )


def _evaluation(points: Sequence[Fraction], terms: int) -> Matrix:
    """The Vandermonde matrix for a polynomial of `terms` coefficients. Its row for infinity picks the leading one."""
    at_infinity = tuple(Fraction(power == terms - 1) for power in range(terms))
    return (*(tuple(point**power for power in range(terms)) for point in points), at_infinity)


def _polynomial(roots: Sequence[Fraction]) -> tuple[Fraction, ...]:
    """The coefficients of ∏(x − root), constant first."""
    coefficients: tuple[Fraction, ...] = (Fraction(1),)
    for root in roots:
        shifted, same = (Fraction(0), *coefficients), (*coefficients, Fraction(0))
        coefficients = tuple(high - root * low for high, low in zip(shifted, same, strict=True))
    return coefficients


def _squares(row: Sequence[Fraction]) -> Fraction:
    return sum((value * value for value in row), Fraction(0))
