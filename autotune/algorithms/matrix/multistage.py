"""The schedule of kernels/matrix/main_loop_multistage.h, whose work-groups are one warpgroup with one work tile."""

from dataclasses import dataclass
from functools import cached_property

from autotune.algorithms.counts import SPARE_REGISTERS
from autotune.algorithms.matrix.instructions import MMA_M, WARPGROUP
from autotune.algorithms.matrix.schedule import Registers, Schedule


@dataclass(frozen=True)
class MultistageSchedule(Schedule):
    @property
    def groups(self) -> int:
        return self.work_tiles

    @property
    def promotions(self) -> int:
        return self.steps * self.shape.taps * self.config.unroll

    @cached_property
    def weight_stationary(self) -> bool:
        return False

    def _staging_vectors(self, stages: int) -> int:
        """The vectors by which the staging buffer outgrows the stages that it lies over. An array cannot be empty."""
        layout = self.local_layout
        return max(1, layout["STAGING_VECTORS"] - stages * (layout["A_STAGE_VECTORS"] + layout["B_STAGE_VECTORS"]))

    @property
    def widths(self) -> list[int]:
        return [self.shape.pixels]

    @cached_property
    def registers(self) -> Registers | None:
        config, facts, mma = self.config, self.config.facts, self.config.mma
        most = min(facts.max_registers, facts.register_file // (WARPGROUP * config.resident_groups) // 8 * 8)
        subgroups_m = WARPGROUP // mma.subgroup // mma.subgroups_n
        a_fragments = config.repeats_m * MMA_M // subgroups_m // mma.m
        for_a, for_b = mma.registers
        operands = config.operands.parts * (a_fragments * for_a + for_b)
        accumulators = config.repeats_m * self.shape.pixels // 2
        # A quantised layer's epilogue has three constants for each of a lane's rows.
        rows = a_fragments * mma.m * mma.n // (mma.subgroup * mma.lane_columns)
        finishing = (3 * rows + SPARE_REGISTERS) * config.problem.quantized
        needs = accumulators + max(operands + self._loading_needs, finishing)
        return Registers(most, most, most) if needs <= most else None

    def residual_ahead(self, store_bytes: int) -> int:
        return 0
