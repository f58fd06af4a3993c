"""Direct convolution: the algorithm that serves every shape. See kernels/direct/direct.cl for its parameters."""

import math
from dataclasses import dataclass

from autotune.algorithms.base import SWITCH, VECTORS, BuiltIn, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div, overhang, patch_size, pixel_pitch, vector_width
from autotune.algorithms.counts import Counts, cache_lines, grid_counts, traffic
from autotune.algorithms.packing import pack_weights
from autotune.problems.convolution import Pair


@dataclass(frozen=True)
class Direct(BuiltIn):
    """Direct convolution, for any shape."""

    name = "direct"
    kinds = ("2-D", "3-D")

    tile_filters: int = parameter(1, meaning="filters that a work-group owns")
    tile_height: int = parameter(1, meaning="rows that a work-group owns")
    tile_width: int = parameter(1, meaning="columns that a work-group owns")
    work_filters: int = parameter(1, meaning="filters that a work-item keeps in registers")
    work_height: int = parameter(1, meaning="rows that a work-item keeps in registers")
    work_width: int = parameter(1, meaning="columns that a work-item keeps in registers")
    strided_filters: bool = parameter(False, SWITCH, meaning="work-items are interleaved along the filters")
    strided_pixels: bool = parameter(False, SWITCH, meaning="work-items are interleaved along the columns")
    vector: int = parameter(1, VECTORS, meaning="filters in one load and one fma")
    unroll: int = parameter(1, meaning="channels in each step")
    stage: bool = parameter(False, SWITCH, meaning="each step goes through local memory")

    @constraint("a work-group's tile is made of whole work-items, and their filters of whole vectors")
    def tiles_divide(self) -> bool:
        whole_pixels = self.tile_height % self.work_height == self.tile_width % self.work_width == 0
        return whole_pixels and self.tile_filters % self.work_filters == self.work_filters % self.vector == 0

    @constraint("a strided layout differs from a contiguous one only with several work-items along that axis")
    def striding_matters(self) -> bool:
        pixels = not self.strided_pixels or 1 < self.work_width < self.tile_width
        return pixels and (not self.strided_filters or self.vector < self.work_filters < self.tile_filters)

    @constraint("unrolling past the last channel only multiplies zeros")
    def unroll_is_used(self) -> bool:
        return self.unroll <= self.planes

    @constraint("more accumulators than this spill out of the registers, and more unrolled code is slow to build")
    def work_is_small(self) -> bool:
        accumulators = self.accumulators
        taps = self.problem.slice_taps if self.problem.slice_taps <= 9 else min(self.problem.kernel[1], 11)
        loads = self.unroll * taps * self.work_height * self.work_width
        return accumulators <= max(128, 32 * self.vector) and accumulators * self.unroll * taps <= 4096 and loads <= 512

    @property
    def planes(self) -> int:
        """The input's planes that an output sums over: one for each channel, and for each tap along the depth."""
        return self.problem.group_channels * self.problem.z.kernel

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        return True, self.problem.operands["output"].keeps_vectors

    @property
    def steps(self) -> int:
        return ceil_div(self.planes, self.unroll)

    @property
    def accumulators(self) -> int:
        return self.work_filters * self.work_height * self.work_width

    @property
    def store_width(self) -> int:
        if self.problem.layout == "nhwc":
            return vector_width(self.vector, self.problem.group_filters)
        return 1 if self.strided_pixels else self.along_pixels(self.work_width, self.problem.out_width)

    @property
    def patch(self) -> Pair:
        """The rows and columns of input under a tile."""
        return patch_size(self.problem, self.tile_height, self.tile_width)

    @property
    def step_weights(self) -> int:
        return self.unroll * self.problem.slice_taps * self.tile_filters

    @property
    def local_bytes(self) -> int:
        return 4 * self.stage * (self.unroll * math.prod(self.patch) + self.step_weights)

    @property
    def waste(self) -> float:
        problem = self.problem
        image = (problem.out_height, self.tile_height), (problem.out_width, self.tile_width)
        return overhang(*image, (problem.group_filters, self.tile_filters), (self.planes, self.unroll))

    @property
    def items(self) -> int:
        return self.tile_filters * self.tile_height * self.tile_width // self.accumulators

    @property
    def work_groups(self) -> int:
        problem = self.problem
        down, across = ceil_div(problem.out_height, self.tile_height), ceil_div(problem.out_width, self.tile_width)
        return problem.slices * problem.groups * ceil_div(problem.group_filters, self.tile_filters) * down * across

    def workload(self) -> Counts:
        problem, nhwc, steps = self.problem, self.problem.layout == "nhwc", self.steps
        taps = steps * self.unroll * problem.slice_taps
        loads = operands = taps * (self.work_height * self.work_width + self.work_filters // self.vector)
        apart = 1 if self.strided_pixels else self.work_width
        lines = cache_lines(self, apart * problem.stride[1] * pixel_pitch(problem, problem.in_channels))
        if self.stage:
            loads = steps * ceil_div(self.local_bytes // 4, self.items)
            lines = cache_lines(self, problem.in_channels / self.unroll if nhwc else 1)
        stores = self.accumulators / (self.vector if nhwc else self.store_width)
        work = {
            "steps": steps,
            "multiplications": taps * self.accumulators,
            "loads": loads,
            "loaded_lines": loads * lines,
            "stored_lines": stores * cache_lines(self, apart * pixel_pitch(problem, problem.out_channels)),
            "local_loads": operands * self.stage,
        }
        return traffic(self) | grid_counts(self, work, self.work_groups, self.items, self.accumulators)

    def describe(self, plan: PlanBuilder) -> None:
        problem = self.problem
        padded_k = self.steps * self.unroll * problem.slice_taps
        pack_weights(plan, problem, panel=self.tile_filters, padded_k=padded_k, tap_major=False)
        plan.define(K_STEPS=self.steps, STEP_VECTORS=self.step_weights // self.vector)
        plan.define(PATCH_HEIGHT=self.patch[0], PATCH_WIDTH=self.patch[1], STORE_WIDTH=self.store_width)
        plan.launch("direct/direct.cl", "input", "packed", *OUTPUT, groups=self.work_groups, items=(self.items,))
