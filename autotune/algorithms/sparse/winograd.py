"""Winograd that skips zero weights: as three kernels, and in one."""

from dataclasses import dataclass

from autotune.algorithms.base import SWITCH, VECTORS, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div, round_up
from autotune.algorithms.sparse.base import MAX_TAPS, CsrWeights, Sparse
from autotune.algorithms.winograd.base import WeightOrder, WinogradBase
from autotune.algorithms.winograd.transforms import WinogradTransforms
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem

#: The columns of the transformed weights are numbered in 16 bits.
MAX_K = 2**16


@dataclass(frozen=True)
class SparseWinograd(Sparse, WinogradTransforms):
    """Winograd as three kernels, whose GEMM skips every zero of the transformed weights."""

    name = "sparse_winograd"

    tile_filters: int = parameter(64, meaning="filters that a work-group's subgroups share out")
    work_vectors: int = parameter(1, meaning="vectors of tiles that a work-item keeps in registers")
    vector: int = parameter(4, VECTORS, meaning="tiles in one load and one fma")
    stage: bool = parameter(False, SWITCH, meaning="a panel of the transformed input goes through local memory")

    @property
    def panel(self) -> int:
        return self.subgroup_items * self.work_vectors * self.vector

    @constraint(f"a row of weights has at most {MAX_K} channels and phases")
    def k_fits(self) -> bool:
        return self.gemm_k <= MAX_K

    @constraint("a strip lies in one panel, each subgroup has a filter, and a work-item's tiles fit its registers")
    def fits(self) -> bool:
        floats = 3 * self.work_vectors * self.vector + 12
        return self.panel % self.reuse == 0 and self.subgroups <= self.tile_filters and self.fits_registers(floats)

    @property
    def local_bytes(self) -> int:
        return max(self.stage * 4 * round_up(self.gemm_k, 4) * self.panel, self.exchange_bytes)

    def describe(self, plan: PlanBuilder) -> None:
        filters, padded_k = self.problem.out_channels, round_up(self.gemm_k, 4)
        rows = self.positions * filters
        self.transform_weights(plan, panel=1, padded_k=padded_k, order=WeightOrder.POSITION_PANEL_K)
        plan.buffer("columns", Role.PREPARED, 2 * rows * padded_k)
        plan.buffer("counts", Role.PREPARED, 4 * rows)
        plan.prepare("sparse/sparse_rows.cl", "u", "columns", "counts", elements=rows)

        plan.define(SPARSE_GEMM=True)
        self.transform_input(plan, panel=self.panel, padded_k=padded_k, filters=filters)
        tile_filters = min(self.tile_filters, filters)
        plan.define(TILE_FILTERS=tile_filters)
        plan.launch(
            "sparse/sparse_gemm.cl",
            *("u", "columns", "counts", "v", "m"),
            groups=self.positions * ceil_div(self.tiles(self.reuse), self.panel) * ceil_div(filters, tile_filters),
            items=(self.subgroup_items, self.subgroups),
        )
        self.transform_output(plan)


@dataclass(frozen=True)
class SparseFused(CsrWeights, WinogradBase):
    """Winograd in one kernel that skips whole zero kernels, with no workspace."""

    name = "sparse_fused"

    prefetch_early: bool = parameter(False, SWITCH, meaning="start a step's loads a whole step ahead")

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        if problem.stride != (1, 1) or problem.taps > MAX_TAPS:
            return f"it takes no stride, and at most {MAX_TAPS} taps"
        return super().refusal(problem)

    @constraint("a work-item's accumulators, patches and entries fit its registers")
    def fits(self) -> bool:
        patches, entry = ceil_div(self.unroll, self.subgroups) * self.positions, 3 * self.problem.taps
        working = patches + entry if self.prefetch_early else max(patches, entry)
        return self.fits_registers(self.work_filters * self.positions + working)

    @property
    def entry_weights(self) -> None:
        return None

    @property
    def channel_pitch(self) -> int:
        return ceil_div(self.positions, 4) * self.subgroup_items

    @property
    def local_bytes(self) -> int:
        return 16 * self.unroll * self.channel_pitch + self.window_bytes

    def describe(self, plan: PlanBuilder) -> None:
        self.compress_weights(plan, self.channel_pitch)
        self.define_vector_widths(plan, self.tile_width)
        plan.launch(
            "sparse/sparse_fused.cl",
            *("input", "weights", "entries", "row_ends", *OUTPUT),
            groups=ceil_div(self.tiles(), self.subgroup_items) * self.group_subgroups // self.subgroups,
            items=(self.subgroup_items, self.subgroups),
            generated=self.code("input", "weights", "output"),
        )
