"""The reference and the structured data for a transposed convolution.

Roundings matter most in the phases with the most taps. Each of those gets the filters of a pattern for their forward
convolution, and the other weights are zero. So the exact output is that pattern's, spread out by the stride.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.checking.convolution import ConvolutionReference, Indices
from autotune.checking.patterns import PERIOD, Box, Floats, Pattern, patterns_for
from autotune.checking.reference import reference_of
from autotune.problems.axis import Axis
from autotune.problems.phases import AxisPhases, phases_of
from autotune.problems.transposed import TransposedProblem


@dataclass(frozen=True, eq=False)
class TransposedPattern(Pattern):
    @cached_property
    def forward(self) -> Pattern:
        return Pattern(self.name, self.problem.forward, self.image, self.filters)

    @property
    def weights_view(self) -> tuple[tuple[int, ...], int]:
        problem = self.problem
        return (1, problem.in_channels, problem.group_filters, problem.taps), problem.group_channels

    @property
    def output_restart(self) -> int:
        return self.problem.group_filters

    @cached_property
    def plain_error(self) -> float:
        return self.forward.plain_error

    @property
    def _axes(self) -> tuple[AxisPhases, AxisPhases]:
        phases = phases_of(self.problem)[0]
        return phases.rows, phases.columns

    @property
    def weights(self) -> Floats:
        """The table of weights: [channels of a group][filters that differ][taps]."""
        (rows, columns), filters = self._axes, self.filters[: self.problem.group_filters]
        weights = np.zeros((*filters.shape[:2], *self.problem.kernel))
        for y in rows.first_taps:
            for x in columns.first_taps:
                weights[:, :, y :: rows.step, x :: columns.step] = filters[:, :, ::-1, ::-1]
        return weights.swapaxes(0, 1).reshape(filters.shape[1], len(filters), -1)

    @cached_property
    def output(self) -> Floats:
        """One period of the exact output, or as much of it as the output holds."""
        problem = self.problem
        table = np.pad(self.forward.output[: problem.group_filters], ((0, 0), (0, 1), (0, 1)))
        for axis, (phases, size) in enumerate(zip(self._axes, problem.output_size, strict=True)):
            stride, period = problem.stride[axis], PERIOD[1 + axis]
            sources = np.full(stride * period, period)  # The zero that was added to the table.
            for tap in phases.first_taps:
                places = (phases.start + np.arange(period)) * stride + self._offset(axis, tap)
                sources[places % len(sources)] = np.arange(period)
            table = table.take(sources[:size], axis=1 + axis)
        return table

    @property
    def box(self) -> Box:
        """The outputs that come from the forward convolution's box, or are zero."""
        problem, inner, firsts, ends = self.problem, self.forward.box, [], []
        for axis, (phases, size) in enumerate(zip(self._axes, problem.output_size, strict=True)):
            first, end = ((phases.start + m) * problem.stride[axis] for m in inner[axis::2])
            firsts.append(max(0, first - problem.stride[axis] + self._offset(axis, phases.first_taps[-1]) + 1))
            ends.append(min(size, end + self._offset(axis, 0)))
        return firsts[0], firsts[1], ends[0], ends[1]

    def _offset(self, axis: int, tap: int) -> int:
        return tap * self.problem.dilation[axis] - self.problem.padding[axis]


@reference_of.register(TransposedProblem)
class TransposedReference(ConvolutionReference):
    def patterns(self) -> Sequence[Pattern]:
        problem = self.problem
        found = (TransposedPattern(one.name, problem, one.image, one.filters) for one in patterns_for(problem.forward))
        return [pattern for pattern in found if pattern.box[0] < pattern.box[2] and pattern.box[1] < pattern.box[3]]

    def _inputs_under(self, axis: Axis, output: int, taps: Indices) -> Indices:
        upsampled = output + axis.before - taps * axis.dilation
        return np.where(upsampled % axis.stride, -1, upsampled // axis.stride)

    def _weights_at(self, k: int, c: Indices, taps: Sequence[Indices]) -> Floats:
        group, within = divmod(k, self.problem.group_filters)
        place = [group * self.problem.group_channels + c, np.array(within), *taps]
        return self.noise["weights"].at(np.ravel_multi_index(place, self.problem.weights_shape))
