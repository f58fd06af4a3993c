"""The reference for a layer with pooling: that of the layer alone, and then the maxima of its windows."""

import itertools
import struct
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.builder import plain_launch
from autotune.checking.convolution import ConvolutionReference, coordinates, flat_indices
from autotune.checking.patterns import Box, Floats
from autotune.checking.quantized import QuantizedReference
from autotune.checking.reference import Reference, reference_of
from autotune.plans.facts import Facts
from autotune.plans.plan import Buffer, Plan, Role
from autotune.problems.convolution import Problem
from autotune.problems.pool import STRIDE, Pool
from autotune.problems.quantized import QuantizedProblem


@dataclass(frozen=True)
class _Pooled(Reference):
    """A mixin that takes the maxima of another reference's outputs."""

    problem: Problem

    @property
    def pool(self) -> Pool:
        assert self.problem.pool
        return self.problem.pool

    @cached_property
    def _unpooled(self) -> Reference:
        return reference_of(replace(self.problem, pool=None), self.facts)

    def plan(self) -> Plan:
        plan, count = self._unpooled.plan(), self.problem.elements["output"]
        _, filters, *pooled_size = self.problem.operands["output"].extents
        sizes = struct.pack("<4i", *self.problem.output_size, *pooled_size)
        numbers = struct.pack("<4i", count, filters, self.pool.kernel, self.pool.padding)
        program = sources.program("checking/pool.cl", {})
        last = plain_launch(program, "reference_pool", count, self.facts, "unpooled", "output", sizes, numbers)
        buffers = (replace(one, size=4 * count) if one.name == "output" else one for one in plan.buffers)
        scratch = Buffer("unpooled", Role.SCRATCH, 4 * self._unpooled.problem.elements["output"])
        return Plan((*buffers, scratch), (), (*(one.replacing({"output": "unpooled"}) for one in plan.launches), last))

    def exact(self, index: int) -> float:
        n, k, *position = coordinates(self.problem.operands["output"], index)
        firsts = (STRIDE * at - self.pool.padding for at in position)
        sides = zip(firsts, self.problem.output_size, strict=True)
        window = (range(max(0, first), min(size, first + self.pool.kernel)) for first, size in sides)
        places = np.array(list(itertools.product([n], [k], *window))).T
        indices = flat_indices(self._unpooled.problem.operands["output"], *places)
        return max(map(self._unpooled.exact, indices.tolist()))

    def _as_stored(self, expected: Floats, box: Box) -> tuple[Floats, Box]:
        """The maxima repeat with the same period. They hold for the windows that lie wholly in the box."""
        kernel, padding = self.pool.kernel, self.pool.padding
        for axis in (1, 2):
            places = STRIDE * np.arange(expected.shape[axis])[:, None] + np.arange(kernel) - padding
            expected = expected.take(places, axis, mode="wrap").max(axis + 1)
        top, left = (-(-(first + padding) // STRIDE) for first in box[:2])
        bottom, right = ((end + padding - kernel) // STRIDE + 1 for end in box[2:])
        return expected, (top, left, bottom, right)


@dataclass(frozen=True)
class PooledReference(_Pooled, ConvolutionReference):
    pass


@dataclass(frozen=True)
class PooledQuantizedReference(_Pooled, QuantizedReference):
    """Rounding keeps the order of outputs, so the maxima are taken before it."""

    problem: QuantizedProblem


@reference_of.register(Problem)
def _with_any_pool(problem: Problem, facts: Facts) -> Reference:
    return (PooledReference if problem.pool else ConvolutionReference)(problem, facts)


@reference_of.register(QuantizedProblem)
def _quantized_with_any_pool(problem: QuantizedProblem, facts: Facts) -> Reference:
    return (PooledQuantizedReference if problem.pool else QuantizedReference)(problem, facts)
