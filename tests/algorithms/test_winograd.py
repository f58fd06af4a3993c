import random
from fractions import Fraction

import pytest

from autotune.winograd import MAX_POINTS, straight_line, transforms
from benchmarks.operations import table
from tests.helpers import ROOT

SIZES = [(m, r) for m in range(1, MAX_POINTS) for r in range(1, MAX_POINTS) if m + r - 1 <= MAX_POINTS]


def apply(matrix, vector):
    return [sum(a * b for a, b in zip(row, vector, strict=True)) for row in matrix]


@pytest.mark.parametrize(("m", "r"), SIZES)
def test_matrices_and_their_code_are_exact(m, r):
    rng, found = random.Random(f"{m} {r}"), transforms(m, r)
    data, weights = ([Fraction(rng.randint(1, 10**9), rng.randint(1, 10**9)) for _ in range(n)] for n in (m + r - 1, r))
    correlation = [sum(data[i + tap] * weights[tap] for tap in range(r)) for i in range(m)]
    for run in (apply, lambda matrix, vector: straight_line(matrix).evaluate(vector)):
        products = [a * b for a, b in zip(run(found.input, data), run(found.weights, weights), strict=True)]
        assert run(found.output, products) == correlation


def test_the_smallest_input_transform_is_four_additions():
    code = straight_line(transforms(2, 3).input)
    assert len(code.steps) == code.flops == 4
    assert "fma" not in code.function("f")


@pytest.mark.parametrize("m", [2, 4, 6])
def test_input_transforms_save_62_percent(m):
    size, code = m + 2, straight_line(transforms(m, 3).input)
    assert len(code.steps) <= 0.38 * size * size
    assert code.flops <= 0.38 * size * (2 * size - 1)


def test_the_documented_counts_are_todays():
    assert table() in (ROOT / "docs" / "internals" / "kernels.md").read_text(encoding="utf-8")
