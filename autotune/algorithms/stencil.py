"""Depthwise convolution and image filters: the ways to launch kernels/stencil/stencil.h."""

import math
from dataclasses import dataclass, replace

from autotune.algorithms.base import SWITCH, Algorithm, BuiltIn, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div, overhang, patch_size, pixel_pitch, vector_width
from autotune.algorithms.counts import Counts, cache_lines, grid_counts, traffic
from autotune.plans.facts import Facts
from autotune.plans.plan import Image, Plan
from autotune.problems.convolution import Pair, Problem

#: A row of the patch is held in registers.
MAX_PATCH_WIDTH = 96
#: The most elements that a work-item copies to local memory, or back. They pass through its registers.
MAX_COPIED = 64


@dataclass(frozen=True)
class Stencil(BuiltIn):
    work_filters: int = parameter(1, meaning="filters that a work-item keeps in registers")
    work_height: int = parameter(1, meaning="rows that a work-item keeps in registers")
    work_width: int = parameter(1, meaning="columns that a work-item keeps in registers")
    vector: int = parameter(4, (1, 2, 4), meaning="the most pixels in one load; the width may allow fewer")
    unroll_rows: bool = parameter(True, SWITCH, meaning="unroll the kernel's rows, which then share loads")

    @constraint("a work-item's filters belong to one group")
    def filters_divide(self) -> bool:
        return self.problem.group_filters % self.work_filters == 0

    @constraint("a load is no wider than the step from one work-item's patch to the next")
    def vector_is_used(self) -> bool:
        return self.work_width * self.problem.stride[1] % self.vector == 0

    @constraint("more accumulators or pixels than this spill out of the registers, and more code is slow to build")
    def work_is_small(self) -> bool:
        problem = self.problem
        accumulators = self.work_filters * self.work_height * self.work_width
        rows, columns = patch_size(problem, self.work_height, self.work_width)
        rows = rows if self.unroll_rows else 1
        products = accumulators * (problem.slice_taps if self.unroll_rows else problem.kernel[1])
        return accumulators <= 128 and columns <= MAX_PATCH_WIDTH and rows * columns <= 512 and products <= 4096

    @property
    def waste(self) -> float:
        return overhang((self.problem.out_height, self.work_height), (self.problem.out_width, self.work_width))

    @property
    def load_width(self) -> int:
        return 1 if self.problem.layout == "nhwc" else self.along_pixels(self.vector, self.problem.width)

    @property
    def store_width(self) -> int:
        return 1 if self.problem.layout == "nhwc" else self.along_pixels(self.work_width, self.problem.out_width)

    def stencil_counts(self, groups: int, items: int, apart: tuple[float, float, float]) -> Counts:
        """Counts the work, where adjacent work-items' inputs, weights and outputs lie `apart` by that many elements."""
        problem, planes = self.problem, self.problem.group_channels * self.problem.z.kernel
        height = min(self.work_height, problem.out_height)  # The compiler drops the rows past the image.
        rows, columns = patch_size(problem, height, self.work_width)
        accumulators = self.work_filters * height * self.work_width
        inputs, stores = planes * rows * ceil_div(columns, self.load_width), accumulators / self.store_width
        weights = self.work_filters * problem.gemm_k * (1 if self.unroll_rows else height)
        work: Counts = {
            "steps": planes * (1 if self.unroll_rows else rows),
            "multiplications": accumulators * problem.gemm_k,
            "weight_loads": weights,
        }
        if staged := self.local_bytes / 4 / items:
            work |= {"staged_elements": staged, "staged_accesses": (inputs + stores) * self.load_width, "barriers": 2}
        else:
            lines = inputs * cache_lines(self, apart[0]) + weights * cache_lines(self, apart[1])
            work |= {"loads": inputs, "loaded_lines": lines, "stored_lines": stores * cache_lines(self, apart[2])}
        return traffic(self) | grid_counts(self, work, groups, items, accumulators + columns)


@dataclass(frozen=True)
class Depthwise(Stencil):
    """Grouped layers, from a patch in each work-item's registers."""

    name = "depthwise"
    kinds = ("2-D", "3-D")

    items: int = parameter(64, meaning="work-items in a work-group")
    stage: bool = parameter(False, SWITCH, meaning="pass whole planes through local memory, for small images in NCHW")

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        if problem.groups == 1 or problem.group_channels > 32:
            return "it is for grouped layers with at most 32 channels in a group"
        return None

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return problem.group_filters < 16 or problem.group_channels < 8

    @property
    def group_tiles(self) -> int:
        """The work-items' tiles in one group of one image."""
        problem = self.problem
        blocks = ceil_div(problem.out_height, self.work_height) * ceil_div(problem.out_width, self.work_width)
        return problem.group_filters // self.work_filters * blocks

    @property
    def group_elements(self) -> Pair:
        """The inputs and the outputs of one group of one image."""
        problem = self.problem
        inputs = problem.group_channels * problem.height * problem.width
        return inputs, problem.group_filters * problem.out_height * problem.out_width

    @property
    def staged_groups(self) -> int:
        """The groups that a work-group stages: a tile for each work-item, rounded so that copies take whole vectors."""
        multiple = 4 // vector_width(*self.group_elements)
        return max(1, self.items // self.group_tiles // multiple) * multiple

    @property
    def copy_widths(self) -> list[int]:
        """The elements in one load and in one store of staged planes. A slice may start at any plane."""
        problem = self.problem
        # Every work-group has a multiple of this many groups, even the last.
        groups = math.gcd(self.staged_groups, problem.batch * problem.groups)
        planes = math.prod(problem.input_size), math.prod(problem.output_size)
        sides = zip(problem.tensor_channels, planes, self.group_elements, strict=True)
        return [vector_width(plane if is_slice else groups * elements) for is_slice, plane, elements in sides]

    @constraint("only the planes of a 2-D layer in NCHW lie together")
    def planes_are_adjacent(self) -> bool:
        return not self.stage or (self.problem.layout == "nchw" and self.problem.kind == "2-D")

    @constraint("a work-item's share of a copy passes through its registers")
    def copies_are_short(self) -> bool:
        return not self.stage or self.staged_groups * max(self.group_elements) <= MAX_COPIED * self.items

    @property
    def local_bytes(self) -> int:
        return 4 * self.staged_groups * sum(self.group_elements) if self.stage else 0

    @property
    def work_groups(self) -> int:
        groups = self.problem.slices * self.problem.groups
        return ceil_div(groups, self.staged_groups) if self.stage else ceil_div(groups * self.group_tiles, self.items)

    def workload(self) -> Counts:
        problem, filters, width = self.problem, self.work_filters, self.work_width
        in_nhwc = filters * problem.group_channels / problem.group_filters, filters * problem.gemm_k, filters
        apart = in_nhwc if problem.layout == "nhwc" else (width * problem.stride[1], 0, width)
        return self.stencil_counts(self.work_groups, self.items, apart)

    def plan(self, *, dynamic_shape: bool = False) -> Plan:
        """Makes the Plan. Local memory has a fixed size, so a program for dynamic shapes stages nothing."""
        config = replace(self, stage=False) if dynamic_shape else self
        return Algorithm.plan(config, dynamic_shape=dynamic_shape)

    def describe(self, plan: PlanBuilder) -> None:
        plan.define(LOAD_WIDTH=self.load_width, STORE_WIDTH=self.store_width)
        if self.stage:
            loaded, stored = self.copy_widths
            plan.define(STAGED_PLANES=True, STAGED_GROUPS=self.staged_groups, INPUT_COPY=loaded, OUTPUT_COPY=stored)
        file = "stencil/depthwise_staged.cl" if self.stage else "stencil/depthwise.cl"
        plan.launch(file, "input", "weights", *OUTPUT, groups=self.work_groups, items=(self.items,))


@dataclass(frozen=True)
class Filter(Stencil):
    """Image filters, from a patch in each work-item's registers."""

    name = "filter"

    items_y: int = parameter(2, meaning="rows of work-items in a work-group")
    items_x: int = parameter(32, meaning="columns of work-items in a work-group")
    image_loads: bool = parameter(False, SWITCH, meaning="read through an image laid over the input")
    constant_weights: bool = parameter(False, SWITCH, meaning="keep the weights in constant memory")

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        return "it is for images with at most 4 channels" if problem.in_channels > 4 else None

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return problem.out_channels <= 4

    @property
    def takes_slices(self) -> bool:
        return not self.image_loads

    @property
    def texels(self) -> int:
        return self.problem.elements["input"] // self.load_width

    @constraint("OpenCL 1.2 promises only texels of four lanes, so an image needs loads of four pixels")
    def texels_are_whole(self) -> bool:
        return not self.image_loads or self.load_width == 4

    @constraint("no image format holds bfloat16")
    def texels_have_a_format(self) -> bool:
        return not self.image_loads or self.problem.precision != "bf16"

    @constraint("the device has no image that long")
    def image_fits(self) -> bool:
        return not self.image_loads or self.texels <= self.facts.max_image_texels

    @constraint("the weights are larger than constant memory")
    def weights_fit(self) -> bool:
        size = self.problem.elements["weights"] * self.problem.element_bytes
        return not self.constant_weights or size <= self.facts.constant_bytes

    @property
    def work_groups(self) -> int:
        problem = self.problem
        down = ceil_div(problem.out_height, self.items_y * self.work_height)
        across = ceil_div(problem.out_width, self.items_x * self.work_width)
        return problem.batch * problem.out_channels // self.work_filters * down * across

    def workload(self) -> Counts:
        problem, width = self.problem, self.work_width
        channels, filters = pixel_pitch(problem, problem.in_channels), pixel_pitch(problem, problem.out_channels)
        apart = width * problem.stride[1] * channels, 0, width * filters
        return self.stencil_counts(self.work_groups, self.items_x * self.items_y, apart)

    def describe(self, plan: PlanBuilder) -> None:
        image = Image("input", self.texels, self.load_width, self.problem.element_bytes)
        plan.define(LOAD_WIDTH=self.load_width, STORE_WIDTH=self.store_width)
        arguments = image if self.image_loads else "input", "weights", *OUTPUT
        plan.launch("stencil/filter.cl", *arguments, groups=self.work_groups, items=(self.items_x, self.items_y))
