"""Turns a constant matrix into the fewest operations that we can find for its product with a vector.

After Mazaheri et al., EuroSys 2020: zeros and ones are dropped, sums that rows share are computed once, equal
coefficients are factored out, and each remaining multiplication is fused with an addition.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import combinations

from autotune.winograd.matrices import Matrix

#: A linear combination: the coefficient of each value. Values are numbered, inputs first.
Sum = dict[int, Fraction]


@dataclass(frozen=True)
class Step:
    """One instruction: `factor * value + addend`, or `- addend` where `subtract` is set."""

    factor: Fraction
    value: int
    addend: int | None = None
    subtract: bool = False


@dataclass(frozen=True)
class StraightLine:
    inputs: int
    #: Step i defines value `inputs + i`.
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    @property
    def flops(self) -> int:
        """Multiplications plus additions. An fma is one step, but two flops."""
        return sum((abs(step.factor) != 1) + (step.addend is not None) for step in self.steps)

    def evaluate(self, inputs: Sequence[Fraction]) -> list[Fraction]:
        values = list(inputs)
        for step in self.steps:
            addend = 0 if step.addend is None else values[step.addend]
            values.append(step.factor * values[step.value] + (-addend if step.subtract else addend))
        return [values[output] for output in self.outputs]

    def function(self, name: str, vector: int = 1) -> str:
        """An OpenCL C function that applies the matrix to `x` and writes `y`, each with a stride."""
        kind, cast = ("float", "") if vector == 1 else (f"float{vector}", f"(float{vector})")
        values = [f"x[{i} * x_step]" for i in range(self.inputs)] + [_expression(step, cast) for step in self.steps]
        lines = [f"const {kind} v{i} = {value};" for i, value in enumerate(values)]
        lines += [f"y[{i} * y_step] = v{output};" for i, output in enumerate(self.outputs)]
        signature = f"void {name}(const {kind}* x, const int x_step, {kind}* y, const int y_step)"
        body = "".join(f"  {line}\n" for line in lines)
        return f"static inline __attribute__((always_inline)) {signature} {{\n{body}}}\n"


def _expression(step: Step, cast: str) -> str:
    value, factor = f"v{step.value}", f"{cast}{float(step.factor)!r}f"
    if step.addend is None:
        return f"{factor} * {value}"
    addend = f"{'-' if step.subtract else ''}v{step.addend}"
    if abs(step.factor) == 1:
        return f"{addend} {'+' if step.factor > 0 else '-'} {value}"
    return f"fma({factor}, {value}, {addend})"


@cache
def straight_line(matrix: Matrix) -> StraightLine:
    inputs = len(matrix[0])
    rows = [{column: value for column, value in enumerate(row) if value} for row in matrix]
    # Sum i defines the symbol `inputs + i`. The rows come first, then each common subexpression that is found.
    sums = rows
    while better := min(_eliminations(sums, inputs), key=_cost, default=None):
        if _cost(better) >= _cost(sums):
            break
        sums = better

    steps: list[Step] = []

    def emit(step: Step) -> int:
        steps.append(step)
        return inputs + len(steps) - 1

    @cache
    def value_of(symbol: int) -> int:
        if symbol < inputs:
            return symbol
        terms = []
        for (first, factor), *equals in _by_magnitude(sums[symbol - inputs]):
            value = value_of(first)
            for other, other_factor in equals:
                value = emit(Step(other_factor / factor, value_of(other), value))
            terms.append((value, factor))
        (total, factor), *rest = terms
        negated = factor == -1 and bool(rest)
        if factor != 1 and not negated:
            total = emit(Step(factor, total))
        for value, factor in rest:
            total, negated = emit(Step(factor, value, total, subtract=negated)), False
        return total

    outputs = tuple(value_of(inputs + row) for row in range(len(rows)))
    return StraightLine(inputs, tuple(steps), outputs)


def _by_magnitude(terms: Sum) -> list[list[tuple[int, Fraction]]]:
    """Groups the terms by the magnitude of their coefficient. ±1 comes first, since it needs no multiplication."""
    groups = defaultdict(list)
    for symbol, factor in sorted(terms.items(), key=lambda term: (abs(term[1]) != 1, term[1] < 0)):
        groups[abs(factor)].append((symbol, factor))
    return list(groups.values())


def _cost(sums: list[Sum]) -> tuple[int, int]:
    """A sort key: the number of instructions, and then the number of multiplications."""
    # A pair of integers is many times quicker to make and to hash than a `Fraction`.
    magnitudes = [{(abs(factor.numerator), factor.denominator) for factor in terms.values()} for terms in sums]
    instructions = sum(len(terms) - ((1, 1) in found) for terms, found in zip(sums, magnitudes, strict=True))
    return instructions, sum(len(found - {(1, 1)}) for found in magnitudes)


def _eliminations(sums: list[Sum], inputs: int) -> Iterator[list[Sum]]:
    """The sums after eliminating one common subexpression, for each one that two sums share up to a factor."""
    symbol, seen = inputs + len(sums), set()
    for first, second in combinations(sums, 2):
        by_ratio = defaultdict(list)
        for shared in sorted(first.keys() & second.keys()):
            by_ratio[first[shared] / second[shared]].append(shared)
        for symbols in (found for found in by_ratio.values() if len(found) > 1):
            for scale in (Fraction(1), *(first[shared] for shared in symbols)):
                part = {shared: first[shared] / scale for shared in symbols}
                if (key := tuple(part.items())) not in seen:
                    seen.add(key)
                    yield [*(_substitute(terms, part, symbol) for terms in sums), part]


def _substitute(terms: Sum, part: Sum, symbol: int) -> Sum:
    if not part.keys() <= terms.keys():
        return terms
    ratios = (terms[shared] / factor for shared, factor in part.items())
    ratio = next(ratios)
    if any(other != ratio for other in ratios):
        return terms
    return {other: factor for other, factor in terms.items() if other not in part} | {symbol: ratio}
