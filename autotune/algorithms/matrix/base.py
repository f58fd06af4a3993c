"""What the algorithms on tensor cores share: their constraints, the choice of a schedule, and their launches."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from autotune.algorithms.base import Algorithm, constraint
from autotune.algorithms.builder import PlanBuilder, ceil_div, pixel_pitch
from autotune.algorithms.counts import Counts, cache_lines
from autotune.algorithms.matrix.instructions import MMA_M, WARPGROUP, Instruction, instructions_of
from autotune.algorithms.matrix.multistage import MultistageSchedule
from autotune.algorithms.matrix.packing import pack_weights, packed_arguments
from autotune.algorithms.matrix.parameters import MatrixParameters
from autotune.algorithms.matrix.schedule import GemmShape, Schedule, dynamic_vector_width
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Plan
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import Activation

#: The work of a prologue for one value, in splittings of a float: without SiLU, and with it.
PROLOGUE_ENCODINGS = 0.5, 1.5


@dataclass(frozen=True)
class Matrix(MatrixParameters):
    @classmethod
    def runs_on(cls, facts: Facts) -> bool:
        return facts.profile == "desktop" and bool(instructions_of(facts))

    @classmethod
    def least_flops(cls, problem: Problem) -> int:
        return 0

    @abstractmethod
    def tilings(self) -> Iterable[GemmShape]:
        """The GEMMs with the largest tiles that the parameters allow, and then with ever smaller ones."""

    def _schedule_for(self, shape: GemmShape, *, dynamic: bool = False) -> Schedule:
        return (Schedule if self.producers else MultistageSchedule)(self, shape, dynamic)

    @cached_property
    def schedule(self) -> Schedule:
        """The schedule with the smallest tiles that need no more waves than the largest, which fills the last wave."""
        schedules = map(self._schedule_for, self.tilings())
        chosen = next(schedules)
        waves = chosen.waves
        for smaller in schedules:
            if smaller.waves > waves:
                break
            chosen = smaller
        return chosen

    @property
    def dynamic_halo(self) -> int:
        """The rows of B that a program for dynamic shapes holds beyond a tile's pixels. Most images agree on it."""
        return 0

    @cached_property
    def dynamic_schedule(self) -> Schedule:
        """The schedule of a program that is large enough for the tiles of other image sizes too."""
        own = self.schedule.shape
        rows_per_load = dynamic_vector_width(own.rows_per_load)
        largest = replace(own, pixels=self.mma_n, b_rows=self.mma_n + self.dynamic_halo, rows_per_load=rows_per_load)
        return self._schedule_for(replace(largest, pooled=False), dynamic=True)

    def narrowings(self) -> Iterator[Self]:
        """Itself, and then configurations with ever narrower tiles."""
        yield self
        yield from (replace(self, mma_n=pixels) for pixels in range(self.mma_n - self.stride_n, 0, -self.stride_n))

    def _narrowed(self) -> Self | None:
        return next((one for one in self.narrowings() if one.dynamic_schedule.is_as_good_as(self.schedule)), None)

    def for_any_size(self) -> Self:
        """Its largest tile also fits the device. That of a small layer's own configuration need not."""
        return (general := super().for_any_size())._narrowed() or general

    def plan(self, *, dynamic_shape: bool = False) -> Plan:
        """Makes the Plan. For dynamic shapes a tile's size is an argument, up to the largest that costs no speed."""
        if dynamic_shape and (config := self._narrowed()):
            return Algorithm.plan(config, dynamic_shape=True)
        return super().plan()

    @constraint("the device lacks that instruction; the emulation is for testing on devices that have none")
    def instruction_exists(self) -> bool:
        return self.instruction in (instructions_of(self.facts) or [Instruction.EMULATED])

    @constraint("wgmma and the emulation need a producer, and WMMA and DPAS take none")
    def main_loop_exists(self) -> bool:
        multistage = self.instruction == Instruction.WMMA_DPAS
        return self.instruction == Instruction.MMA_SYNC or multistage == (self.producers == 0)

    @constraint("without a producer, a work-group is one warpgroup whose subgroups share its pixels evenly")
    def subgroups_share_the_tile(self) -> bool:
        return self.producers > 0 or (self.consumers == 1 and self.mma_n % self.stride_n == 0)

    @constraint("on integers, wgmma's N is a multiple of 16")
    def width_exists(self) -> bool:
        return self.mma_n % self.stride_n == 0

    @constraint("WMMA and DPAS multiply only 8-bit and 16-bit tensors")
    def instruction_takes_the_format(self) -> bool:
        takes_parts = self.operands.parts == 1 or self.instruction != Instruction.WMMA_DPAS
        return takes_parts and self.operands.format in self.mma.formats

    @constraint("an instruction's 64 filters would be all padding")
    def filters_are_used(self) -> bool:
        return self.tile_filters - MMA_M < self.problem.group_filters

    @constraint("a consumer's accumulators, and the values that a producer prefetches, fit their registers")
    def fits_registers(self) -> bool:
        return self.schedule.registers is not None

    @constraint("each producer needs a stage of its own")
    def producers_have_stages(self) -> bool:
        return self.producers <= self.schedule.stages

    @constraint("the second half of the only step would be all padding")
    def unroll_is_used(self) -> bool:
        return self.unroll == 1 or self.tile_k < 2 * self.schedule.shape.k

    @property
    def local_bytes(self) -> int:
        return self.schedule.local_bytes

    def gemm_counts(self, store_bytes: int) -> Counts:
        """Counts the work of kernels/matrix/gemm.h."""
        schedule, shape = self.schedule, self.schedule.shape
        tiles = ceil_div(schedule.work_tiles, self.facts.compute_units)
        steps, serial_steps = tiles * schedule.steps, schedule.waves * schedule.steps
        each_step = shape.taps * self.unroll * self.repeats_m * (2 * self.operands.parts - 1)
        instructions = steps * each_step * self.consumers
        mma = "wgmma" if self.instruction == Instruction.WGMMA else "mma_sync"
        outputs = self.repeats_m * shape.pixels
        stores = outputs * shape.target_bytes / store_bytes
        vectors, loaders = schedule.b_rows * self.k_slices, self.producers or self.consumers
        counts: Counts = {
            f"{mma}_columns": instructions * shape.pixels,
            f"{mma}_instructions": instructions,
            f"serial_{mma}_columns": serial_steps * each_step * shape.pixels,
            "serial_waves": schedule.waves,
            "serial_steps": serial_steps,
            "serial_stages": serial_steps / schedule.stages,
            "serial_promotions": serial_steps * outputs * self.promotes,
            "serial_epilogue_columns": schedule.waves * outputs,
            "serial_epilogue_stores": schedule.waves * stores,
            "epilogue_stores": tiles * self.consumers * min(MMA_M, shape.filters) * stores,
            "weight_vectors": (schedule.steps if schedule.weight_stationary else steps) * schedule.a_stage_vectors,
        }
        if schedule.copies_pixels:
            copies = serial_steps * ceil_div(vectors, WARPGROUP) / loaders
            rows = steps * schedule.b_rows
            if prologue := shape.prologue:
                each = PROLOGUE_ENCODINGS[prologue.activation == Activation.SILU]
                counts["serial_encodings"] = steps * vectors * self.operands.vector_k * each
                counts["serial_unhidden_steps"] = serial_steps / loaders * (not schedule.transformers)
            return counts | {"copied_vectors": steps * vectors, "copied_rows": rows, "serial_vectors": copies}
        values = vectors * self.operands.vector_k
        loads = values / (4 if shape.whole_vectors else shape.rows_per_load)
        kind = "row_loads" if not shape.mixes_taps else "unrolled_tap_loads" if schedule.unrolls_loads else "tap_loads"
        apart = self.problem.stride[1] * pixel_pitch(self.problem, self.problem.in_channels)
        return counts | {
            kind: steps * loads,
            "gathered_lines": steps * loads * cache_lines(self, apart) * shape.mixes_taps,
            f"serial_{kind}": serial_steps * loads / loaders,
            "serial_encodings": serial_steps * values * self.operands.parts / loaders,
            "serial_unhidden_steps": serial_steps / loaders,
        }

    def define_schedule(self, plan: PlanBuilder) -> Schedule:
        schedule = self.dynamic_schedule if plan.dynamic_shape else self.schedule
        plan.define(**schedule.defines())
        plan.define_sized(MMA_N=self.schedule.shape.pixels)
        return schedule

    def define_stores(self, plan: PlanBuilder, schedule: Schedule, *, store_bytes: int, finished: bool) -> None:
        """Adds the defines of store.h. Results are `finished` if they are outputs, which pass through the epilogue."""
        ahead = schedule.residual_ahead(store_bytes) if schedule.shape.residual else 0
        plan.define(STORE_BYTES=store_bytes, FINISHED=finished, RESIDUAL_AHEAD=ahead)

    def pack(
        self, plan: PlanBuilder, schedule: Schedule, file: str, *sources: Argument, growths: Sequence[float] = (1.0,)
    ) -> None:
        vectors = schedule.panels * schedule.steps * schedule.a_stage_vectors
        pack_weights(plan, self.operands, vectors, file, *sources, growths=growths)

    def multiply(self, plan: PlanBuilder, schedule: Schedule, file: str, source: str, *results: Argument) -> None:
        assert schedule.registers
        plan.launch(
            f"matrix/{file}",
            *(source, *packed_arguments(self.operands), *results, *plan.affine),
            groups=schedule.groups,
            items=(WARPGROUP * (self.consumers + (0 if self.portable else self.producers + schedule.transformers)),),
            generated=self.mma.generated(schedule.widths),
            options="" if self.portable else self.facts.register_option.format(schedule.registers.start),
        )
