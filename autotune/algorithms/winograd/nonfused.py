"""Winograd as three kernels: input transform, batched GEMM, output transform."""

from dataclasses import dataclass

from autotune.algorithms.base import SWITCH, constraint, parameter
from autotune.algorithms.builder import PlanBuilder, ceil_div, round_up
from autotune.algorithms.counts import Counts
from autotune.algorithms.gemm.tiling import MAIN_LOOP_FITS, DoubleBuffered
from autotune.algorithms.winograd.base import WeightOrder, running_sum_error
from autotune.algorithms.winograd.transforms import WinogradTransforms
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem


@dataclass(frozen=True)
class Winograd(WinogradTransforms, DoubleBuffered):
    """Winograd as three kernels, with a workspace between them."""

    name = "winograd"

    stage: bool = parameter(True, SWITCH, meaning="the GEMM goes through local memory")
    sliced_k: int = parameter(1, range(1, 65), meaning="slices of a work-group that share each sum")

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        wide = min(problem.in_channels, problem.out_channels) >= 32
        return wide and problem.stride == (1, 1) and problem.kernel == (3, 3)

    @property
    def k_slices(self) -> int:
        return self.sliced_k

    @property
    def panels(self) -> tuple[int, int]:
        """The filters that lie side by side in U, and the tiles in V."""
        return (self.tile_filters, self.tile_pixels) if self.stage else (self.work_filters, self.work_pixels)

    @constraint(MAIN_LOOP_FITS)
    def fits(self) -> bool:
        if self.stage:
            return self.main_loop_fits()
        return self.fits_registers(self.tile_items, accumulators=self.work_filters * self.work_pixels, prefetched=0)

    @constraint("sliced-K adds its accumulators up in local memory")
    def slices_are_staged(self) -> bool:
        return self.stage or self.sliced_k == 1

    @constraint("a strip lies in one panel")
    def strips_fill_panels(self) -> bool:
        return self.panels[1] % self.reuse == 0

    @property
    def local_memory(self) -> dict[str, int]:
        return self.main_loop_memory(steps=ceil_div(self.gemm_k, self.tile_k), pixels_pitch=self.tile_pixels)

    @property
    def local_bytes(self) -> int:
        return max(self.stage * 4 * self.local_memory["LOCAL_FLOATS"], self.exchange_bytes)

    @property
    def waste(self) -> float:
        return super().waste * self.block_waste(self.tile_filters, self.tile_pixels)

    @property
    def product_error(self) -> float:
        return running_sum_error(self.gemm_k // self.sliced_k)

    def workload(self) -> Counts:
        groups = self.positions * self.gemm_blocks(self.tile_filters, self.tile_pixels)
        return self.transforms_traffic() | self.main_loop_counts(groups, self.local_memory["K_STEPS"])

    def describe(self, plan: PlanBuilder) -> None:
        self.define_inner_loop(plan)
        panel_filters, panel_pixels = self.panels
        padded_k = round_up(self.gemm_k, self.tile_k)
        filters = round_up(self.problem.out_channels, panel_filters)
        tiles = round_up(self.tiles(self.reuse), panel_pixels)
        self.transform_weights(plan, panel=panel_filters, padded_k=padded_k, order=WeightOrder.POSITION_PANEL_K)
        self.transform_input(plan, panel=panel_pixels, padded_k=padded_k, filters=filters)

        groups = self.positions * ceil_div(filters, self.tile_filters) * ceil_div(tiles, self.tile_pixels)
        if self.stage:
            plan.define(**self.local_memory)
            file, items = "winograd/winograd_gemm.cl", [self.items]
        else:
            file = "winograd/winograd_gemm_cpu.cl"
            items = [self.tile_pixels // self.work_pixels, self.tile_filters // self.work_filters]
            plan.define(BLOCK_COLUMNS=items[0], BLOCK_ROWS=items[1])
        plan.launch(file, "u", "v", "m", groups=groups, items=tuple(items), options=self.options)
        self.transform_output(plan)
