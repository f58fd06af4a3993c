"""The mobile families that multiply the input as it is: direct, pointwise and depthwise."""

import math
from dataclasses import dataclass
from typing import ClassVar

from autotune.algorithms.base import SWITCH, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div, overhang, patch_size
from autotune.algorithms.counts import Counts, cache_lines, grid_counts, traffic
from autotune.algorithms.dot_products import Dot, word_dot
from autotune.algorithms.mobile.base import MAX_ACCUMULATORS, Mobile, MobileGemm, add_matrix, quads
from autotune.algorithms.split_k import can_store, last_split_has_work, split_k_result
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem
from autotune.problems.precisions import PRECISIONS

#: No compute unit gains from more work-items than this.
ITEMS_PER_UNIT = 2048


@dataclass(frozen=True)
class MobileConvolution(Mobile):
    """A convolution that reads the input, or a copy of it in whole quads: see kernels/mobile/input.h."""

    precisions = tuple(PRECISIONS)
    takes_prologue = True
    depthwise: ClassVar[bool] = False

    repack: bool = parameter(False, SWITCH, meaning="the input is first copied into whole quads")

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether it has a chance. In int8 it has one on every device, since it takes all shapes there."""
        return problem.quantized or super().searched_by_default(problem, facts)

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether it is made for the layer. A desktop GPU has better kernels for the dense ones in int8."""
        return not problem.quantized or facts.profile != "desktop"

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        return True, True

    @property
    def dot(self) -> Dot:
        return word_dot(self.facts)

    @constraint("images hold floats")
    def images_are_possible(self) -> bool:
        return not (self.problem.quantized and (self.image_input or self.image_weights))

    @constraint("only a copy of the input can be an image")
    def image_is_a_copy(self) -> bool:
        return self.repack or not self.image_input

    @constraint("the input already lies in whole quads")
    def repacking_helps(self) -> bool:
        problem = self.problem
        regrouped = problem.group_filters > 1 if self.depthwise else problem.groups > 1 and problem.group_channels % 4
        return not self.repack or self.image_input or problem.layout != "nc4hw4" or bool(regrouped)

    def pack(self, plan: PlanBuilder) -> tuple[str, ...]:
        """Prepares the weights as `packed`, and repacks the input if need be. Gives a kernel's INPUT_ARGUMENTS."""
        problem = self.problem
        if self.depthwise:
            planes = rows = quads(problem.out_channels)
            columns = problem.taps
        else:
            planes, rows = (problem.groups * quads(count) for count in (problem.group_channels, problem.group_filters))
            columns = 4 * quads(problem.group_channels) * problem.taps
        plan.define(DEPTHWISE=self.depthwise)
        self.define_quads(plan, columns=columns, terms=problem.gemm_k, stored_half=problem.element_bytes == 2)
        self._add_matrix(plan, "packed", Role.PREPARED, rows, columns, image=self.image_weights)
        plan.prepare("mobile/mobile_weights.cl", "weights", "packed", elements=rows * columns)
        if not self.repack:
            return *plan.affine, "input"
        rows, columns = problem.batch * problem.height, planes * problem.width
        self._add_matrix(plan, "copy", Role.SCRATCH, rows, columns, image=self.image_input)
        plan.launch_plain("mobile/mobile_repack.cl", *plan.affine, "input", "copy", elements=rows * columns)
        return *plan.affine, "copy"

    def _add_matrix(self, plan: PlanBuilder, name: str, role: Role, rows: int, columns: int, *, image: bool) -> None:
        """Adds a matrix of the tensors' type. No image format holds bfloat16, so such an image holds floats."""
        lane_bytes = 4 if image and self.problem.precision == "bf16" else self.problem.element_bytes
        add_matrix(plan, name, role, rows, columns, lane_bytes, image)


@dataclass(frozen=True)
class SpatiallyTiled(MobileConvolution):
    """A work-item computes a rectangle of outputs: see kernels/mobile/spatial_tile.h."""

    work_height: int = parameter(1, meaning="rows that a work-item keeps in registers")
    work_width: int = parameter(1, meaning="columns that a work-item keeps in registers")
    unroll_rows: bool = parameter(False, SWITCH, meaning="unroll the kernel's rows, which then share loads")
    unroll_columns: bool = parameter(False, SWITCH, meaning="unroll the kernel's columns, which then share loads")

    @property
    def accumulators(self) -> int:
        return self.work_height * self.work_width

    @constraint("more accumulators than this spill out of the registers, and more unrolled code is slow to build")
    def work_is_small(self) -> bool:
        rows, columns = self.problem.kernel
        taps = (rows if self.unroll_rows else 1) * (columns if self.unroll_columns else 1)
        return self.accumulators <= MAX_ACCUMULATORS and taps <= 49 and self.accumulators * taps <= 9 * MAX_ACCUMULATORS

    @property
    def expected_error(self) -> float:
        step = (self.problem.kernel[1] if self.unroll_columns else 1) * (1 if self.depthwise else 4)
        return self.half_error(self.problem.gemm_k, step=step, roundings=1) if self.half_run else 0.0

    @property
    def waste(self) -> float:
        return overhang((self.problem.out_height, self.work_height), (self.problem.out_width, self.work_width))

    @property
    def spatial_tiles(self) -> int:
        problem = self.problem
        down, across = ceil_div(problem.out_height, self.work_height), ceil_div(problem.out_width, self.work_width)
        return problem.batch * down * across


@dataclass(frozen=True)
class MobileDirect(SpatiallyTiled):
    """Direct convolution in quads of channels, for any shape and layout."""

    name = "mobile_direct"

    work_quads: int = parameter(1, meaning="quads of filters that a work-item keeps in registers")
    split_k: int = parameter(1, range(1, 65), meaning="work-items that share each sum; a second kernel adds them")

    @property
    def accumulators(self) -> int:
        return super().accumulators * self.work_quads

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        return True, can_store(self.problem, self.split_k)

    @property
    def blocks(self) -> int:
        return self.problem.groups * ceil_div(self.problem.group_filters, 4 * self.work_quads)

    @constraint("split-K is for a layer that leaves the device idle, and each part needs channels to sum")
    def splits_help(self) -> bool:
        idle = (self.split_k - 1) * self.spatial_tiles * self.blocks < ITEMS_PER_UNIT * self.facts.compute_units
        return idle and last_split_has_work(quads(self.problem.group_channels), 1, self.split_k)

    @property
    def waste(self) -> float:
        return super().waste * overhang((self.problem.group_filters, 4 * self.work_quads))

    def describe(self, plan: PlanBuilder) -> None:
        grid = self.grid(self.split_k * self.spatial_tiles, self.blocks)
        with split_k_result(plan, self.split_k) as result:
            plan.launch("mobile/mobile_direct.cl", *self.pack(plan), "packed", *result, **grid)


@dataclass(frozen=True)
class MobileDepthwise(SpatiallyTiled):
    """Depthwise convolution in quads of channels."""

    name = "mobile_depthwise"
    depthwise = True

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        return None if problem.group_channels == 1 else "it is for layers in which each filter reads one channel"

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether it has a chance. On a desktop it does where a quad is one load, since `depthwise` takes four."""
        whole_quads = problem.layout == "nhwc" and problem.group_filters == 1 and problem.groups % 4 == 0
        return super().searched_by_default(problem, facts) or (whole_quads and facts.profile == "desktop")

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return super().searched_by_default(problem, facts)

    def workload(self) -> Counts:
        problem, pixels, (taps_y, taps_x) = self.problem, self.accumulators, self.problem.kernel
        # Unrolled taps share their loads.
        rows, columns = patch_size(problem, self.work_height, self.work_width)
        rows = min(self.work_height * taps_y, rows) if self.unroll_rows else self.work_height * taps_y
        columns = min(self.work_width * taps_x, columns) if self.unroll_columns else self.work_width * taps_x
        loads = rows * columns + problem.taps
        lines = max(cache_lines(self, 4), min(self.items_pixels, self.facts.subgroup_size))
        work = {
            "steps": (1 if self.unroll_rows else taps_y) * (1 if self.unroll_columns else taps_x),
            "multiplications": 4 * pixels * problem.taps,
            "loads": loads,
            "loaded_lines": loads * lines,
            "stored_lines": pixels * lines,
        }
        grid = self.grid(self.spatial_tiles, quads(problem.out_channels))
        return traffic(self) | grid_counts(self, work, grid["groups"], math.prod(grid["items"]), 8 * pixels)

    def describe(self, plan: PlanBuilder) -> None:
        grid = self.grid(self.spatial_tiles, quads(self.problem.out_channels))
        plan.launch("mobile/mobile_depthwise.cl", *self.pack(plan), "packed", *OUTPUT, **grid)


@dataclass(frozen=True)
class MobilePointwise(MobileConvolution, MobileGemm):
    """1×1 convolution in quads of channels."""

    name = "mobile_pointwise"

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        if problem.taps > 1 or problem.groups > 1 or any(problem.padding):
            return "it is for 1x1 kernels with neither groups nor padding"
        return None

    @property
    def expected_error(self) -> float:
        return self.half_error(self.problem.gemm_k, step=4, roundings=1) if self.half_run else 0.0

    @property
    def waste(self) -> float:
        return overhang((self.problem.out_channels, 4 * self.work_quads), (self.problem.pixels, self.work_pixels))

    def describe(self, plan: PlanBuilder) -> None:
        grid = self.grid(ceil_div(self.problem.pixels, self.work_pixels), self.filter_blocks)
        plan.launch("mobile/mobile_pointwise.cl", *self.pack(plan), "packed", *OUTPUT, **grid)
