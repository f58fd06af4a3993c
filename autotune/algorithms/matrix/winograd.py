"""Winograd with its GEMMs on tensor cores. See kernels/matrix/matrix_winograd.cl."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms.builder import PlanBuilder, ceil_div
from autotune.algorithms.counts import Counts
from autotune.algorithms.matrix.base import Matrix
from autotune.algorithms.matrix.instructions import Instruction, instructions_of
from autotune.algorithms.matrix.operands import (
    OPERANDS,
    VECTOR_BYTES,
    Operands,
)
from autotune.algorithms.matrix.schedule import GemmShape
from autotune.algorithms.winograd.base import running_sum_error
from autotune.algorithms.winograd.transforms import WinogradTransforms
from autotune.plans.facts import Facts
from autotune.problems.convolution import Pair, Problem
from autotune.winograd import transforms


@dataclass(frozen=True)
class MatrixWinograd(Matrix, WinogradTransforms):
    """Winograd as three kernels, with the GEMMs on tensor cores."""

    name = "matrix_winograd"

    @classmethod
    def runs_on(cls, facts: Facts) -> bool:
        return super().runs_on(facts) and Instruction.WMMA_DPAS not in instructions_of(facts)

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return False

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        return min(problem.in_channels, problem.out_channels) >= 32

    @property
    def operands(self) -> Operands:
        """The operands' format. V and U are floats at every precision, since the output transform amplifies errors."""
        return OPERANDS["fp32" if self.problem.precision == "fp32" else "tf32"][self.precise]

    def tilings(self) -> Iterator[GemmShape]:
        for pixels in range(self.mma_n, 0, -self.stride_n):
            yield GemmShape(
                count=self.positions,
                filters=self.problem.out_channels,
                k=self.gemm_k,
                tiles=ceil_div(self.tiles(self.reuse), pixels),
                pixels=pixels,
                b_rows=pixels,
                rows_per_load=4,
            )

    @property
    def local_bytes(self) -> int:
        # The output transform has only the device's ordinary limit.
        return super().local_bytes if self.exchange_bytes <= self.facts.local_bytes else self.local_limit + 1

    @property
    def product_error(self) -> float:
        return math.hypot(self.operands.error, running_sum_error(self.schedule.promotions))

    @property
    def waste(self) -> float:
        shape = self.schedule.shape
        return super().waste * self.schedule.waste * shape.tiles * shape.pixels / self.tiles()

    def workload(self) -> Counts:
        return self.transforms_traffic() | self.gemm_counts(VECTOR_BYTES)

    def describe(self, plan: PlanBuilder) -> None:
        schedule = self.define_schedule(plan)
        self.define_stores(plan, schedule, store_bytes=VECTOR_BYTES, finished=False)
        factors = _factors(self.axes)
        plan.constant("factors", factors.astype("<f4").tobytes())
        growths = np.abs(factors).sum(axis=1).tolist()
        self.pack(plan, schedule, "matrix_winograd_pack.cl", "weights", "factors", growths=growths)
        padded_k = schedule.steps * self.tile_k
        panel = self.schedule.shape.pixels
        self.transform_input(plan, panel=panel, padded_k=padded_k, filters=self.problem.out_channels, sized=True)
        self.multiply(plan, schedule, "matrix_winograd.cl", "v", "m")
        self.transform_output(plan)


@cache
def _factors(axes: tuple[Pair, Pair]) -> NDArray[np.float64]:
    down, across = (np.array(transforms(*axis).weights, np.float64) for axis in axes)
    return np.kron(down, across).astype(np.float64)
