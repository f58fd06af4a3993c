"""Implicit GEMM, and its sliced-K and split-K form for layers with few outputs. See kernels/gemm/gemm.cl."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autotune.algorithms.base import constraint, parameter
from autotune.algorithms.builder import PlanBuilder, ceil_div, is_pointwise, overhang, vector_width
from autotune.algorithms.counts import Counts, split_k_traffic
from autotune.algorithms.dot_products import Dot, word_dot
from autotune.algorithms.gemm.tiling import MAIN_LOOP_FITS, DoubleBuffered
from autotune.algorithms.packing import pack_weights
from autotune.algorithms.split_k import (
    LAST_SPLIT_HAS_WORK,
    can_store,
    last_split_has_work,
    split_k_result,
    steps_per_split,
)
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.precisions import PRECISIONS


@dataclass(frozen=True)
class Gemm(DoubleBuffered):
    """A GEMM that reads its im2col operand straight from the input."""

    name = "gemm"
    kinds = ("2-D", "3-D")
    precisions = tuple(PRECISIONS)

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return problem.group_filters >= 16 and (problem.group_channels >= 8 or problem.quantized)

    @property
    def takes_prologue(self) -> bool:
        return is_pointwise(self.problem) and self.problem.groups == 1

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        return False, self.problem.operands["output"].keeps_vectors and can_store(self.problem, self.k_splits)

    @property
    def k_splits(self) -> int:
        """The work-groups that share each sum (split-K)."""
        return 1

    @property
    def tap_major_sums(self) -> tuple[int, int, int] | None:
        return (
            None if self.problem.quantized else (self.k_slices, self.k_splits, self.unroll if self.k_slices > 1 else 1)
        )

    @property
    def dot(self) -> Dot:
        return word_dot(self.facts)

    @property
    def tap_words(self) -> int:
        """The rows of the im2col matrix for each tap. In a quantised layer a row has four channels."""
        return ceil_div(self.problem.group_channels, 4 if self.problem.quantized else 1)

    @property
    def k_words(self) -> int:
        return self.problem.taps * self.tap_words

    @property
    def steps(self) -> int:
        return steps_per_split(self.k_words, self.tile_k, self.k_splits)

    @constraint(MAIN_LOOP_FITS)
    def fits(self) -> bool:
        return self.main_loop_fits()

    @property
    def gathers_bytes(self) -> bool:
        """Whether each word of the input takes four loads."""
        return self.problem.quantized and (self.problem.layout == "nchw" or self.problem.group_channels % 4 != 0)

    @constraint("with more than four words to gather in a step, Intel's compiler keeps them in memory")
    def gathers_are_few(self) -> bool:
        return not self.gathers_bytes or self.facts.profile == "cpu" or self.panel_loads(self.tile_pixels, 1) <= 4

    @property
    def local_memory(self) -> dict[str, int]:
        """The layout of local memory. In NHWC a work-item stores a column, so padding avoids bank conflicts."""
        padding = max(self.vector, 4) if self.problem.layout == "nhwc" else 0
        return self.main_loop_memory(steps=self.steps, pixels_pitch=self.tile_pixels + padding)

    @property
    def local_bytes(self) -> int:
        return 4 * self.local_memory["LOCAL_FLOATS"]

    @property
    def waste(self) -> float:
        problem = self.problem
        outputs = (problem.group_filters, self.tile_filters), (problem.pixels, self.tile_pixels)
        return overhang(*outputs, (self.k_words, self.k_splits * self.tile_k))

    @property
    def load_width(self) -> int:
        problem = self.problem
        if self.gathers_bytes:
            return 1
        if problem.layout == "nhwc":
            return vector_width(self.tap_words, self.tile_k)
        return self.along_pixels(problem.out_height * problem.out_width) if is_pointwise(problem) else 1

    @property
    def store_width(self) -> int:
        problem = self.problem
        if problem.layout == "nhwc":
            return vector_width(problem.group_filters, self.work_filters) if self.vector <= 4 else 1
        return self.along_pixels(problem.out_height * problem.out_width, self.vector)

    @property
    def work_groups(self) -> int:
        problem = self.problem
        tiles = ceil_div(problem.group_filters, self.tile_filters) * ceil_div(problem.pixels, self.tile_pixels)
        return problem.groups * self.k_splits * tiles

    def workload(self) -> Counts:
        problem = self.problem
        apart = ceil_div(problem.in_channels, self.tile_k) if problem.layout == "nhwc" else problem.stride[1]
        loop = self.main_loop_counts(self.work_groups, self.steps, self.load_width, apart, self.store_width)
        return split_k_traffic(self, self.k_splits) | loop

    def describe(self, plan: PlanBuilder) -> None:
        self.define_inner_loop(plan)
        problem = self.problem
        padded_k = self.k_splits * self.steps * self.tile_k
        if problem.quantized:
            plan.define(TAP_VALUES=4 * self.tap_words)
        pack_weights(plan, problem, panel=self.tile_filters, padded_k=padded_k, tap_major=True)
        needs_table = problem.taps > 1 and self.tap_words % self.tile_k != 0
        kernel, dilation = (problem.z.kernel, *problem.kernel), (problem.z.dilation, *problem.dilation)
        plan.constant("rows", _rows(kernel, dilation, self.tap_words, padded_k if needs_table else 1))

        plan.define(**self.local_memory, SLICED_K=self.k_slices)
        plan.define(LOAD_WIDTH=self.load_width, STORE_WIDTH=self.store_width)

        with split_k_result(plan, self.k_splits) as result:
            arguments = "input", "packed", "rows", *result, *plan.affine
            plan.launch("gemm/gemm.cl", *arguments, groups=self.work_groups, items=(self.items,), options=self.options)


@dataclass(frozen=True)
class Split(Gemm):
    """Several work-items share each sum (Mogers et al., GPGPU 2020), through local memory or a workspace."""

    name = "split"

    sliced_k: int = parameter(2, range(1, 65), meaning="slices of a work-group that share each sum")
    split_k: int = parameter(1, range(1, 65), meaning="work-groups that share each sum")

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return super().is_good_default(problem, facts) and problem.gemm_k >= 256 and problem.elements["output"] <= 2**18

    @property
    def k_slices(self) -> int:
        return self.sliced_k

    @property
    def k_splits(self) -> int:
        return self.split_k

    @constraint("with one slice and one split this is plain gemm")
    def is_split(self) -> bool:
        return self.sliced_k * self.split_k > 1

    @constraint(LAST_SPLIT_HAS_WORK)
    def splits_have_work(self) -> bool:
        return last_split_has_work(self.k_words, self.tile_k, self.split_k)


@lru_cache(maxsize=64)
def _rows(kernel: tuple[int, ...], dilation: tuple[int, ...], channels: int, count: int) -> bytes:
    """The (x, y, channel, z) of each row of the im2col matrix, which spares the kernel its divisions."""
    tap, channel = np.divmod(np.arange(count), channels)
    row, x = np.divmod(tap, kernel[2])
    z, y = np.divmod(row, kernel[1])
    table = np.stack([x * dilation[2], y * dilation[1], channel, z * dilation[0]], axis=1)
    table[z >= kernel[0]] = 0, 0, channels, 0
    return table.astype("<i4").tobytes()
