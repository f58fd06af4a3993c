"""How well one problem's winner can be expected to serve another."""

import itertools
import math
import operator
from functools import lru_cache

from autotune.plans.facts import Facts
from autotune.problems.operand import LAYOUTS
from autotune.problems.tunable import Tunable

#: Past this distance, a default is the better guess.
TOO_FAR = 7.0
#: The distance for each doubling of a problem's size.
SIZE_WEIGHTS = {"m": 1.0, "row": 0.5, "k": 1.0, "n": 1.0, "groups": 0.5, "density": 0.5}
LAYOUT_DISTANCE, PRECISION_DISTANCE, EPILOGUE_DISTANCE = 2.0, 3.0, 0.1


def share_kernels(first: Tunable, second: Tunable) -> bool:
    """Whether their precisions move the same bytes and multiply at the same rate, so that the same kernels win."""
    return first.precision == second.precision or {first.precision, second.precision} == {"fp16", "bf16"}


def problem_distance(first: Tunable, second: Tunable, *, between_kinds: float = math.inf) -> float:
    """Their distance in doublings of a size, and `between_kinds` more for each way in which their kinds differ."""
    ours, theirs = first.traits, second.traits
    kinds = sum(itertools.starmap(operator.ne, itertools.zip_longest(ours.kind, theirs.kind)))
    details = {**ours.details, **theirs.details}
    return (
        (kinds and between_kinds * kinds)
        + sum(map(abs, map(operator.sub, _sizes(first), _sizes(second))))
        + sum(details[name][0] for name in details if ours.details.get(name) != theirs.details.get(name))
        + EPILOGUE_DISTANCE * (first.epilogue != second.epilogue)
        + (0.01 if share_kernels(first, second) else PRECISION_DISTANCE) * (first.precision != second.precision)
        + LAYOUT_DISTANCE * (first.layout != second.layout)
        + 0.5 * (first.sparsity != second.sparsity)
    )


def coordinates(problem: Tunable) -> list[float]:
    """A point for a problem. No two problems' distance is less than the sum of their coordinates' differences."""
    layout = (LAYOUT_DISTANCE / 2 * (problem.layout == one) for one in LAYOUTS)
    return [*_sizes(problem), *layout, PRECISION_DISTANCE * (problem.element_bytes == 2)]


@lru_cache(maxsize=2**14)
def _sizes(problem: Tunable) -> tuple[float, ...]:
    """The weighted logarithms of its sizes."""
    sizes = problem.traits._asdict() | {"density": problem.density}
    return tuple(weight * math.log2(sizes[name]) for name, weight in SIZE_WEIGHTS.items())


def device_distance(first: Facts, second: Facts) -> float:
    if first.name == second.name:
        return 0.05 * (first.driver != second.driver)
    if first.profile != second.profile:
        return math.inf
    # A desktop GPU's winners fill its registers, and so spill on another vendor's.
    if first.profile == "desktop" and first.vendor != second.vendor:
        return math.inf
    size = abs(math.log2(first.compute_units / second.compute_units))
    return 0.5 + 0.5 * size + 3.0 * (first.vendor != second.vendor)
