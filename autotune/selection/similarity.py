"""How well one problem's winner can be expected to serve another."""

import math
import operator
from functools import lru_cache

from autotune.plans.facts import Facts
from autotune.problems.convolution import LAYOUTS, Problem
from autotune.problems.phases import main_forward

#: Past this distance, a default is the better guess.
TOO_FAR = 7.0
#: The distance for each doubling of a problem's size.
SIZE_WEIGHTS = {"pixels": 1.0, "out_width": 0.5, "depth": 1.0, "group_filters": 1.0, "groups": 0.5, "density": 0.5}
LAYOUT_DISTANCE, PRECISION_DISTANCE = 2.0, 3.0


def share_kernels(first: Problem, second: Problem) -> bool:
    """Whether their precisions move the same bytes and multiply at the same rate, so that the same kernels win."""
    return first.precision == second.precision or {first.precision, second.precision} == {"fp16", "bf16"}


def problem_distance(first: Problem, second: Problem, *, between_kinds: float = math.inf) -> float:
    """Roughly in doublings of a size, and `between_kinds` more for each way in which the kinds of layer differ.

    A transposed convolution is compared by its main forward one, so the winners of forward layers serve it too.
    A 3-D one is like a 2-D one with an image for each slice, and more channels for each tap along the depth.
    """
    if first.transposed or second.transposed:
        alike = all(getattr(first, key) == getattr(second, key) for key in ("transposed", "kernel", "stride"))
        forward = problem_distance(main_forward(first), main_forward(second), between_kinds=between_kinds)
        return forward + 0.5 * (not alike)

    (kind, sizes), (other_kind, other_sizes) = _traits(first), _traits(second)
    return (
        (0 if kind == other_kind else between_kinds * sum(map(operator.ne, kind, other_kind)))
        + sum(map(abs, map(operator.sub, sizes, other_sizes)))
        + 0.1 * (first.padding != second.padding)
        + 0.1 * (first.depth_axis != second.depth_axis)
        + 0.1 * (first.epilogue != second.epilogue)
        + 0.1 * (first.padding_mode != second.padding_mode)
        + (0.01 if share_kernels(first, second) else PRECISION_DISTANCE) * (first.precision != second.precision)
        + 2.0 * (first.image != second.image)
        + LAYOUT_DISTANCE * (first.layout != second.layout)
        + 0.5 * (first.sparsity != second.sparsity)
    )


def coordinates(problem: Problem) -> list[float]:
    """No two problems' distance is less than the sum of their coordinates' differences."""
    forward = main_forward(problem)
    layout = (LAYOUT_DISTANCE / 2 * (forward.layout == one) for one in LAYOUTS)
    return [*_traits(forward)[1], *layout, PRECISION_DISTANCE * (forward.element_bytes == 2)]


@lru_cache(maxsize=2**14)
def _traits(problem: Problem) -> tuple[tuple[object, ...], tuple[float, ...]]:
    """Its kind, and the weighted logarithms of its sizes."""
    image = problem.image and ("image", problem.image.separable)
    kind = problem.kernel, problem.stride, problem.dilation == (1, 1), problem.groups == 1, image
    return kind, tuple(weight * math.log2(getattr(problem, name)) for name, weight in SIZE_WEIGHTS.items())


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
