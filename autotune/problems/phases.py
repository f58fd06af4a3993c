"""A transposed convolution as forward ones, so that none of the zeros of its upsampled input is multiplied.

Along one axis, input i and tap t add to output i · stride + t · dilation - padding. So the outputs of one phase of the
stride see only the taps p, p + step, p + 2 · step and so on, where step is stride / gcd(stride, dilation). Those taps,
reversed, are the kernel of a forward convolution with stride 1. Its result m is output m · stride + p · dilation -
padding. Phases with equally many taps read the same inputs, so they are stacked as the filters of one convolution.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from autotune.problems.axis import Axis
from autotune.problems.convolution import Pair, Problem


@dataclass(frozen=True)
class AxisPhases:
    """The phases along one axis that have equally many taps, and their forward convolution."""

    #: Each phase's first tap.
    first_taps: range
    taps: int
    #: The distance between a phase's taps, in the transposed kernel and in the input.
    step: int
    dilation: int
    before: int
    after: int

    @property
    def start(self) -> int:
        """The m of the forward convolution's first output. Any earlier ones are zero or cropped."""
        return (self.taps - 1) * self.dilation - self.before


@dataclass(frozen=True)
class Phases:
    rows: AxisPhases
    columns: AxisPhases
    #: Its filters are [groups][phases down][phases across][filters of a group].
    forward: Problem


@dataclass(frozen=True)
class Placement:
    """Where one forward convolution's results lie in the output, if `phases_fill_output`. Pairs are (down, across)."""

    phases: Pair
    stride: Pair
    #: The output's coordinates for the first phase's first result. They are negative if that is cropped.
    first: Pair
    #: The output's size, less the input's times the stride.
    extra: Pair

    @classmethod
    def of(cls, problem: Problem, phases: Phases) -> Self:
        rows, columns = phases.rows, phases.columns
        top, left = (
            one.start * problem.stride[axis] + one.first_taps[0] - problem.padding[axis]
            for axis, one in enumerate((rows, columns))
        )
        return cls((len(rows.first_taps), len(columns.first_taps)), problem.stride, (top, left), extra_size(problem))

    def run(self, forward: Problem) -> int:
        """The length of the aligned runs of filters that stay adjacent in the output, and are never cropped in part."""
        if forward.layout == "nhwc":
            return forward.group_filters // math.prod(self.phases)
        return math.gcd(self.phases[1], self.stride[1], self.first[1], self.extra[1])


def extra_size(problem: Problem) -> Pair:
    rows, columns = (axis.outputs - axis.size * axis.stride for axis in problem.axes)
    return rows, columns


def phases_fill_output(problem: Problem) -> bool:
    """Whether neighbouring phases are neighbouring outputs, and leave none that is only its bias."""
    return all(axis.stride == 1 or (axis.dilation == 1 and axis.kernel >= axis.stride) for axis in problem.axes)


def axis_phases(problem: Problem, axis: int) -> list[AxisPhases]:
    """The phases with the most taps, and then any that have one tap fewer."""
    one = problem.axes[axis]
    size, kernel, stride, dilation, padding = one.size, one.kernel, one.stride, one.dilation, one.before
    step, gap = (value // math.gcd(stride, dilation) for value in (stride, dilation))
    most, longest = -(-kernel // step), (kernel - 1) % step + 1
    found = []
    for first_taps, taps in ((range(longest), most), (range(longest, step), most - 1)):
        if not (first_taps and taps):
            continue
        first = -((first_taps[-1] * dilation - padding) // stride)
        last = (one.outputs - 1 + padding - first_taps[0] * dilation) // stride
        reach = (taps - 1) * gap
        before = reach - min(max(first, 0), reach)
        after = max(0, last - (size - 1), reach - before - (size - 1))
        found.append(AxisPhases(first_taps, taps, step, gap if taps > 1 else 1, before, after))
    return found


@lru_cache(maxsize=1024)
def phases_of(problem: Problem) -> tuple[Phases, ...]:
    """Up to four forward convolutions for a transposed one. The first has the most taps."""
    return tuple(
        Phases(rows, columns, _forward(problem, rows, columns))
        for rows in axis_phases(problem, 0)
        for columns in axis_phases(problem, 1)
    )


def _forward(problem: Problem, rows: AxisPhases, columns: AxisPhases) -> Problem:
    sizes = zip(problem.input_size, (rows, columns), strict=True)
    kept = "batch", "in_channels", "groups", "precision", "layout", "epilogue", "gains"
    return Problem(
        **{key: getattr(problem, key) for key in kept},
        out_channels=problem.out_channels * len(rows.first_taps) * len(columns.first_taps),
        axes=tuple(Axis(size, one.taps, 1, one.dilation, one.before, one.after) for size, one in sizes),
    )
