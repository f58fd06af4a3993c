"""An inverted residual, or its first or last two layers, on a CPU. See kernels/cpu/cpu_block.cl."""

import math
from dataclasses import dataclass

from autotune.algorithms.base import constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, balanced, ceil_div
from autotune.algorithms.cpu.base import CpuTiled, off_cache_sets
from autotune.algorithms.packing import pack_block
from autotune.algorithms.stencil import MAX_PATCH_WIDTH
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.block import DEPTHWISE, EXPAND, PROJECT, BlockProblem
from autotune.problems.convolution import Problem

#: The most pixels whose addresses stay in scalar registers.
MAX_PIXELS = 8
#: What a block saves on each wide element, in multiply-adds.
SAVED_PRODUCTS = 5
#: With fewer rows of outputs for each core, a projection is faster by itself.
MIN_PROJECTED_ROWS = 14
#: The most weights that stay in a core's cache beside the rows.
CACHED_BYTES = 2**19
#: From more input channels, an int8 expansion is faster by itself.
MAX_INT8_CHANNELS = 256
#: The input pixels under a strip that suit an int8 block.
INT8_RING_PIXELS = 96


@dataclass(frozen=True)
class CpuBlock(CpuTiled):
    """Blocks in NHWC for CPUs, whose wide tensors are a few rows in a core's cache."""

    name = "cpu_block"
    kinds = ("block",)
    layouts = ("nhwc",)
    precisions = ("fp32", "tf32", "int8")

    problem: BlockProblem

    work_vectors: int = parameter(4, range(1, 9), meaning="the most vectors of filters that a core keeps in registers")
    work_pixels: int = parameter(8, range(1, 17), meaning="the most pixels of a row that are filtered at once")
    tile_pixels: int = parameter(64, range(1, 1024), meaning="outputs in a strip, which is rounded up to whole rows")
    least_rows: int = parameter(8, meaning="with fewer rows each, cores share out the channels, unless it projects")

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        assert isinstance(problem, BlockProblem)
        if DEPTHWISE not in problem.block:
            return "it is for blocks with a depthwise layer"
        if problem.quantized and EXPAND in problem.block and problem.in_channels % 4:
            return "in int8 it expands a multiple of 4 channels"
        return None

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether the weights stay in a core's cache, and expanding the rows that cores share again costs little."""
        assert isinstance(problem, BlockProblem)
        y, block = problem.axes[0], cls(problem, facts, vector=facts.vector_floats)
        rows = ceil_div(block.tasks, facts.compute_units)
        if block.projects and rows < MIN_PROJECTED_ROWS:
            return False
        if not block.expands and problem.out_channels >= problem.wide_channels:
            return False  # Its time goes into the projection, which is faster by itself.
        if block.expands and problem.quantized and (block.word_values < 4 or problem.in_channels > MAX_INT8_CHANNELS):
            return False  # Without VNNI, it widens its input's bytes again for each panel.
        repeated, expanded = (y.span - y.stride) / (y.stride * rows), problem.in_channels * block.expands
        weights = problem.wide_channels * (expanded + problem.out_channels * block.projects)
        is_cached = block.by_panel or weights * 4 <= CACHED_BYTES * block.word_values
        return repeated * expanded <= SAVED_PRODUCTS * block.word_values and is_cached

    @classmethod
    def suited_values(cls, problem: Problem, facts: Facts) -> dict[str, int]:
        """In int8 the arithmetic is so short that a ring must stay in the first-level cache."""
        return (
            {"work_vectors": 2, "tile_pixels": ceil_div(INT8_RING_PIXELS, math.prod(problem.stride))}
            if problem.quantized
            else {}
        )

    @constraint("a wider patch unrolls into code that is slow to build")
    def patch_is_small(self) -> bool:
        return (self.work_pixels - 1) * self.problem.stride[1] + self.problem.span[1] <= MAX_PATCH_WIDTH

    def accumulators(self, filters: int) -> tuple[int, int]:
        """The vectors of a panel, and the pixels that the registers then have room for."""
        vectors = balanced(ceil_div(filters, self.vector), self.work_vectors)
        return vectors, max(1, min(MAX_PIXELS, (self.registers - 1) // vectors - 1))

    @property
    def expands(self) -> bool:
        return EXPAND in self.problem.block

    @property
    def projects(self) -> bool:
        return PROJECT in self.problem.block

    @property
    def panels(self) -> int:
        return ceil_div(self.problem.wide_channels, self.accumulators(self.problem.wide_channels)[0] * self.vector)

    @property
    def by_panel(self) -> bool:
        rows = self.problem.batch * self.problem.out_height
        return not self.projects and rows < self.least_rows * self.facts.compute_units

    @property
    def tasks(self) -> int:
        return self.problem.batch * self.problem.out_height * (self.panels if self.by_panel else 1)

    def describe(self, plan: PlanBuilder) -> None:
        problem, tasks = self.problem, self.tasks
        wide_vectors, expand_pixels = self.accumulators(problem.wide_channels)
        filter_vectors, project_pixels = self.accumulators(problem.out_channels)
        groups = min(tasks, self.waves * self.facts.compute_units)
        run = self.work_pixels if plan.dynamic_shape else balanced(problem.out_width, self.work_pixels)
        rows = balanced(min(problem.out_height, ceil_div(tasks, groups)), ceil_div(self.tile_pixels, problem.out_width))
        pitch = off_cache_sets(ceil_div(problem.wide_channels, self.word_values)) // self.vector
        plan.define(WIDE_VECTORS=wide_vectors, EXPAND_PIXELS=expand_pixels, RUN_PIXELS=run, STRIP_PITCH=pitch)
        plan.define(FILTER_VECTORS=filter_vectors, PROJECT_PIXELS=project_pixels)
        plan.define_sized(TILE_ROWS=rows, BY_PANEL=self.by_panel)

        y, x = problem.axes
        ring = self.expands * ((rows - 1) * y.stride + y.span) * (x.padded + (run - 1) * x.stride) * wide_vectors
        strip = self.projects * (rows * problem.out_width + project_pixels) * pitch
        vectors = (1 if self.by_panel else self.panels) * ring + strip
        plan.floats("scratch", Role.SCRATCH, groups * vectors * self.vector)

        panels = {EXPAND: wide_vectors * self.vector, DEPTHWISE: self.vector, PROJECT: filter_vectors * self.vector}
        packed = pack_block(plan, problem, self.facts, panels, self.dot)
        arguments = "input", *packed[problem.block[0]], *packed[DEPTHWISE], packed[problem.block[-1]][0], "scratch"
        plan.launch("cpu/cpu_block.cl", *arguments, *OUTPUT, groups=groups, items=(1,))
