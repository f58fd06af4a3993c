"""Winograd in quads of channels. See kernels/mobile/winograd_matrices.h."""

from dataclasses import dataclass

from autotune.algorithms.base import constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div
from autotune.algorithms.mobile.base import MobileGemm, add_matrix, grid, quads
from autotune.algorithms.winograd.base import WinogradBase
from autotune.algorithms.winograd.nonfused import Winograd
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem


@dataclass(frozen=True)
class MobileWinograd(WinogradBase, MobileGemm):
    """Winograd as three kernels, in quads of channels. It always computes in float, and ignores half_run."""

    name = "mobile_winograd"

    transform_items: int = parameter(16, meaning="work-items in a work-group of each transform; needs no new build")

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return Winograd.is_good_default(problem, facts)

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        return False, True

    @constraint("a transform holds a whole tile of quads, and a larger one spills out of the registers")
    def tile_is_small(self) -> bool:
        return self.positions <= 36

    def describe(self, plan: PlanBuilder) -> None:
        problem, tiles = self.problem, self.tiles()
        filters, k_quads = quads(problem.out_channels), quads(problem.in_channels) * self.gemm_k // problem.in_channels
        self.define_quads(plan, columns=4 * k_quads, terms=self.gemm_k, stored_half=False)
        # Transformed operands in half would miss the budget on smooth images, however their products were summed.
        plan.define(DEPTHWISE=False, HALF_ARITHMETIC=False, HALF_RUN=0)
        add_matrix(plan, "u", Role.PREPARED, self.positions * filters, 4 * k_quads, 4, self.image_weights)
        add_matrix(plan, "v", Role.SCRATCH, self.positions * k_quads, tiles, 4, self.image_input)
        plan.floats("m", Role.SCRATCH, self.positions * 4 * filters * tiles)

        code = self.code("weights")
        plan.prepare(
            "mobile/mobile_winograd_weights.cl", "weights", "u", elements=filters * 4 * k_quads, generated=code
        )
        code, items = self.code("input", "output").replace("fma(", "mad("), (self.transform_items, 1)
        plan.launch("mobile/mobile_winograd_input.cl", "input", "v", generated=code, **grid(tiles, k_quads, items))
        gemms = self.grid(self.positions * ceil_div(tiles, self.work_pixels), self.filter_blocks)
        plan.launch("mobile/mobile_winograd_gemm.cl", "u", "v", "m", generated=code, **gemms)
        arguments = "m", "input", "weights", *OUTPUT
        plan.launch("mobile/mobile_winograd_output.cl", *arguments, generated=code, **grid(tiles, filters, items))
