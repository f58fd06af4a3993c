"""Winograd in one kernel, with no workspace. See kernels/winograd/winograd_fused.cl."""

from dataclasses import dataclass

from autotune.algorithms.base import constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div, pixel_pitch, round_up
from autotune.algorithms.counts import Counts, cache_lines, grid_counts, traffic
from autotune.algorithms.gemm.tiling import RegisterTiled
from autotune.algorithms.winograd.base import WeightOrder, WinogradBase
from autotune.algorithms.winograd.nonfused import Winograd
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem


@dataclass(frozen=True)
class Fused(WinogradBase, RegisterTiled):
    """Winograd in one kernel, with no workspace."""

    name = "fused"

    work_positions: int = parameter(1, meaning="Winograd positions that a work-item keeps in registers")
    buffers: int = parameter(1, (1, 2), meaning="copies of the operands in local memory")

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return Winograd.is_good_default(problem, facts)

    @property
    def items(self) -> int:
        return self.positions // self.work_positions * self.tile_items

    @property
    def accumulators(self) -> int:
        return self.work_positions * self.work_filters * self.work_pixels

    @property
    def patch_floats(self) -> int:
        """The inputs that a work-item loads in a step."""
        return ceil_div(self.unroll * self.tile_pixels, self.items) * self.positions

    @constraint("subgroups take equal shares of the positions")
    def positions_divide(self) -> bool:
        return self.positions % self.work_positions == 0

    @constraint("tiles move in whole vectors, and a work-item's accumulators and next patches fit its registers")
    def fits(self) -> bool:
        weights = 4 * ceil_div(self.unroll * self.positions * self.tile_filters // 4, self.items)
        fits = self.fits_registers(self.items, accumulators=self.accumulators, prefetched=self.patch_floats + weights)
        return fits and self.moves_whole_vectors

    @property
    def local_memory(self) -> dict[str, int]:
        """The layout of local memory, as the kernel's defines."""

        def padded(floats: int, crosses_rows: bool) -> int:
            """A row's pitch. If one access of a warp reaches a second row, that starts 16 of the 32 banks further."""
            return floats + (16 if crosses_rows and floats % 32 == 0 else 0)

        # Sixteen work-items read local memory together, and 32 write it.
        u_pitch, v_pitch = (padded(row, self.tile_items % 16 > 0) for row in (self.tile_filters, self.tile_pixels))
        v_k_pitch, m_pitch = padded(self.positions * v_pitch, self.tile_pixels % 32 > 0), padded(self.tile_pixels, True)
        u_floats = self.unroll * self.positions * u_pitch
        buffer = u_floats + self.unroll * v_k_pitch
        m_floats = self.positions * (self.tile_filters // self.work_filters) * m_pitch
        pitches = {"U_PITCH": u_pitch, "V_PITCH": v_pitch, "V_K_PITCH": v_k_pitch, "M_PITCH": m_pitch}
        floats = max(self.buffers * buffer, m_floats)
        return pitches | {"U_FLOATS": u_floats, "BUFFER_FLOATS": buffer, "LOCAL_FLOATS": floats}

    @property
    def local_bytes(self) -> int:
        return 4 * self.local_memory["LOCAL_FLOATS"]

    @property
    def waste(self) -> float:
        return super().waste * self.block_waste(self.tile_filters, self.tile_pixels)

    def workload(self) -> Counts:
        problem, steps = self.problem, ceil_div(self.gemm_k, self.unroll)
        channels, filters = pixel_pitch(problem, problem.in_channels), pixel_pitch(problem, problem.out_channels)
        k, loads = steps * self.unroll, steps * self.patch_floats
        work = {
            "steps": steps,
            "multiplications": k * self.accumulators,
            "loads": loads,
            "loaded_lines": loads * cache_lines(self, self.tile_width * problem.stride[1] * channels),
            "stored_lines": self.accumulators * cache_lines(self, self.tile_width * filters),
            "local_loads": k * self.work_positions * (self.work_filters + self.work_pixels),
        }
        groups = self.gemm_blocks(self.tile_filters, self.tile_pixels)
        return traffic(self) | grid_counts(self, work, groups, self.items, self.accumulators + self.patch_floats)

    def describe(self, plan: PlanBuilder) -> None:
        self.define_inner_loop(plan)
        padded_k = round_up(self.gemm_k, self.unroll)
        plan.define(**self.local_memory)
        self.transform_weights(plan, panel=self.tile_filters, padded_k=padded_k, order=WeightOrder.PANEL_K_POSITION)
        self.define_vector_widths(plan, self.tile_width)
        plan.launch(
            "winograd/winograd_fused.cl",
            *("input", "weights", "u", *OUTPUT),
            groups=self.gemm_blocks(self.tile_filters, self.tile_pixels),
            items=(self.items,),
            generated=self.code("input", "output"),
            options=self.options,
        )
