"""What the mobile families share: quads of channels, their storage, half arithmetic and the grid."""

import math
from dataclasses import dataclass
from typing import TypedDict

from autotune.algorithms.base import SWITCH, BuiltIn, constraint, parameter
from autotune.algorithms.builder import PlanBuilder, ceil_div, round_up
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem
from autotune.problems.operand import LAYOUTS
from autotune.problems.precisions import PRECISIONS

#: The most quads of accumulators that a work-item keeps.
MAX_ACCUMULATORS = 16
#: The compiler is not told the local size, so it may take more registers than a larger work-group would have.
MAX_ITEMS = 256


def quads(count: int) -> int:
    return ceil_div(count, 4)


class Grid(TypedDict):
    groups: int
    items: tuple[int, ...]


def grid(pixels: int, blocks: int, items: tuple[int, int]) -> Grid:
    """The launch in which `thread_coordinate` gives each block of pixels and of channels a work-item."""
    return {"groups": ceil_div(pixels, items[0]) * ceil_div(blocks, items[1]), "items": items}


def add_matrix(plan: PlanBuilder, name: str, role: Role, rows: int, columns: int, lane_bytes: int, image: bool) -> None:
    """A matrix of quads."""
    if image:
        plan.image(name, role, columns, rows, lane_bytes)
    else:
        plan.buffer(name, role, rows * columns * 4 * lane_bytes)


@dataclass(frozen=True)
class Mobile(BuiltIn):
    layouts = LAYOUTS

    items_pixels: int = parameter(4, meaning="work-items along the pixels in a work-group; needs no new build")
    items_filters: int = parameter(1, meaning="work-items along the filters in a work-group; needs no new build")
    image_input: bool = parameter(False, SWITCH, meaning="the input goes through an image2d")
    image_weights: bool = parameter(False, SWITCH, meaning="the weights are kept in an image2d")
    half_run: int = parameter(0, range(1025), meaning="products added in half before they go into a float sum, or 0")

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        return facts.profile == "mobile" or problem.layout == "nc4hw4"

    @constraint(f"a work-group has at most {MAX_ITEMS} work-items")
    def group_is_small(self) -> bool:
        return self.items_pixels * self.items_filters <= MAX_ITEMS

    @constraint("half arithmetic needs float16 tensors, and a device that has it")
    def half_is_possible(self) -> bool:
        return not self.half_run or (self.problem.precision == "fp16" and "half" in self.facts.features)

    def half_error(self, terms: int, *, step: int, roundings: int) -> float:
        """The error of summing `terms` products in runs that are multiples of `step`, plus other `roundings`."""
        run = min(terms, round_up(self.half_run, step))
        return PRECISIONS["fp16"].storage_error * math.sqrt(roundings + (run + 1) / 2)

    def define_quads(self, plan: PlanBuilder, *, columns: int, terms: int, stored_half: bool) -> None:
        """Adds the defines of kernels/mobile/quads.h. `columns` is the length of a row of the packed weights."""
        plan.define(WEIGHT_COLUMNS=columns, TERMS=terms, STORED_HALF=stored_half)
        plan.define(HALF_ARITHMETIC=self.half_run > 0, ANY_IMAGE=self.image_input or self.image_weights)

    def grid(self, pixels: int, blocks: int) -> Grid:
        return grid(pixels, blocks, (self.items_pixels, self.items_filters))


@dataclass(frozen=True)
class MobileGemm(Mobile):
    """A GEMM: see kernels/mobile/gemm_tile.h."""

    work_quads: int = parameter(1, meaning="quads of filters that a work-item keeps in registers")
    work_pixels: int = parameter(1, meaning="pixels, or Winograd tiles, that a work-item keeps in registers")
    strided_pixels: bool = parameter(False, SWITCH, meaning="work-items are interleaved along the pixels")

    @constraint("more accumulators than this spill out of the registers")
    def work_is_small(self) -> bool:
        return self.work_quads * self.work_pixels <= MAX_ACCUMULATORS

    @constraint("a strided layout differs from a contiguous one only with several pixels")
    def striding_matters(self) -> bool:
        return not self.strided_pixels or self.work_pixels > 1

    @property
    def filter_blocks(self) -> int:
        return ceil_div(self.problem.out_channels, 4 * self.work_quads)
