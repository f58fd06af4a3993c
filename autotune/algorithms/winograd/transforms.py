"""Winograd's input and output transforms as kernels of their own, for families with a GEMM between them."""

from dataclasses import dataclass

from autotune.algorithms.base import SWITCH, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div, round_up
from autotune.algorithms.counts import Counts, traffic
from autotune.algorithms.winograd.base import WinogradBase
from autotune.plans.plan import Role

#: Floats between the positions of V and of M: see kernels/winograd/workspace.h.
POSITION_PADDING = 32


@dataclass(frozen=True)
class WinogradTransforms(WinogradBase):
    reuse: int = parameter(1, (1, 2, 4), meaning="neighbouring tiles that a work-item transforms")
    input_items: int = parameter(128, meaning="work-items in a work-group of the input transform")
    output_items: int = parameter(128, meaning="work-items in a work-group of the output transform")
    strips: int = parameter(32, meaning="how many of a transform's work-items lie along the tiles")
    exchange: bool = parameter(False, SWITCH, meaning="pass the outputs through local memory, to coalesce their stores")

    @constraint("a strip's patch lies in one work-item's registers")
    def strip_fits(self) -> bool:
        return self.reuse * self.positions <= 160

    @constraint("a transform's work-group is made of whole rows of strips")
    def strips_divide(self) -> bool:
        return all(items % min(items, self.strips) == 0 for items in (self.input_items, self.output_items))

    @constraint("the exchange coalesces the pixels of a row, which are not adjacent in NHWC")
    def exchange_helps(self) -> bool:
        return not self.exchange or self.problem.layout == "nchw"

    @property
    def exchange_columns(self) -> int:
        return self.output_items * self.reuse * self.tile_width

    @property
    def exchange_bytes(self) -> int:
        """The output transform's local memory: rows of floats, and an int4 for each work-item."""
        return self.exchange * (4 * self.tile_height * self.exchange_columns + 16 * self.output_items)

    def transforms_traffic(self) -> Counts:
        floats = self.positions * self.tiles() * (self.gemm_k + self.problem.out_channels)
        return traffic(self, launches=3, workspace_bytes=4 * floats) | {"serial_transform": self.reuse * self.positions}

    def transform_input(
        self, plan: PlanBuilder, *, panel: int, padded_k: int, filters: int, sized: bool = False
    ) -> None:
        """Adds the scratch `v` and `m`, and fills the first in panels of tiles. `reuse` must divide `panel`.

        With `sized`, the panel's width depends on the image's size: see `PlanBuilder.define_sized`.
        """
        tiles = round_up(self.tiles(self.reuse), panel)
        self.define_vector_widths(plan, self.reuse * self.tile_width)
        (plan.define_sized if sized else plan.define)(PANEL_PIXELS=panel)
        plan.define(PADDED_K=padded_k, PADDED_FILTERS=filters, POSITION_PADDING=POSITION_PADDING)
        plan.floats("v", Role.SCRATCH, self.positions * (padded_k * tiles + POSITION_PADDING))
        plan.floats("m", Role.SCRATCH, self.positions * (filters * tiles + POSITION_PADDING))

        groups, items = self._grid(self.input_items, tiles, padded_k)
        plan.define(INPUT_STRIPS=items[0], INPUT_K=items[1])
        code = self.code("input", "output")
        plan.launch("winograd/winograd_input.cl", "input", "v", groups=groups, items=items, generated=code)

    def transform_output(self, plan: PlanBuilder) -> None:
        groups, items = self._grid(self.output_items, self.tiles(self.reuse), self.problem.out_channels)
        plan.define(OUTPUT_STRIPS=items[0], OUTPUT_FILTERS=items[1], EXCHANGE_COLUMNS=self.exchange_columns)
        arguments, code = ("m", "input", "weights", *OUTPUT), self.code("output")
        plan.launch("winograd/winograd_output.cl", *arguments, groups=groups, items=items, generated=code)

    def _grid(self, items: int, tiles: int, planes: int) -> tuple[int, tuple[int, int]]:
        """A transform's number of work-groups, and their shape."""
        strips = min(items, self.strips)
        shape = strips, items // strips
        return ceil_div(tiles // self.reuse, strips) * ceil_div(planes, shape[1]), shape
