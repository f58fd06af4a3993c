"""How kernels/matrix/gemm.h shares out local memory, registers and compute units, for GEMMs of a given shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autotune.algorithms.builder import ceil_div, round_up
from autotune.algorithms.matrix.instructions import MMA_M, WARPGROUP, Instruction, ptx_target
from autotune.algorithms.matrix.operands import BFLOATS, HALVES, VECTOR_BYTES
from autotune.algorithms.matrix.parameters import MatrixParameters
from autotune.algorithms.split_k import steps_per_split
from autotune.problems.prologue import Prologue

#: The registers of a compute unit, on every GPU that has these instructions.
REGISTER_FILE = 2**16
#: Registers are handed out in eights, and a warpgroup's threads can be given this many at most.
MOST_REGISTERS = 240
#: The registers that a consumer needs beside its accumulators, and a producer beside its prefetched values.
CONSUMER_SPARE = {Instruction.EMULATED: 0, Instruction.MMA_SYNC: 44, Instruction.WGMMA: 26}
PRODUCER_SPARE = 28
#: The most warpgroups that only apply a prologue.
MOST_TRANSFORMERS = 2
#: Steps that a consumer starts ahead of the next. More gain nothing.
PING_PONG_STEPS = 2
#: Stationary weights and programs for dynamic shapes may give up the stages beyond these.
ENOUGH_STAGES = 2
#: The values of N that a program for dynamic shapes has instructions for, as shares of the largest. The narrow
#: ones are sparser, because only small layers use them, and those are bound by latency.
WIDTH_SHARES = (1, 0.91, 0.82, 0.72, 0.62, 0.5, 0.3)
#: The epilogue stages this many bytes of each filter's pixels at a time.
SUBTILE_BYTES = 128
SUBTILE_REGISTERS = MMA_M * SUBTILE_BYTES // WARPGROUP // 4


def dynamic_vector_width(length: int) -> int:
    """The pixels that a program for dynamic shapes moves at once. Each width but four and one would cost a build."""
    return 4 if length % 4 == 0 else 1


@dataclass(frozen=True, kw_only=True)
class GemmShape:
    """A batch of GEMMs, and how their operand B and their results lie in memory: see kernels/matrix/iterators.h."""

    count: int
    filters: int
    k: int
    #: The tiles of pixels in each GEMM, the pixels in a tile, and the rows of B that a tile reads.
    tiles: int
    pixels: int
    b_rows: int
    #: Taps that share the rows of B.
    taps: int = 1
    split_k: int = 1
    #: Whether a vector's values are adjacent in the source, and whether they may belong to several taps.
    whole_vectors: bool = False
    mixes_taps: bool = False
    #: Rows of B that are adjacent in the source, if a vector's values are not.
    rows_per_load: int = 1
    #: Registers that a producer keeps for each of its rows.
    origin_registers: int = 1
    #: Whether a pixel's results are adjacent in the target, and NumPy's name for their type.
    channels_last: bool = False
    target: str = "float32"
    #: Whether a residual is added to the results as they are stored.
    residual: bool = False
    #: What is applied to operand B on its way.
    prologue: Prologue | None = None
    #: Whether the results are pooled, for which all of a tile's pixels are staged at once.
    pooled: bool = False

    @property
    def target_bytes(self) -> int:
        return np.dtype(self.target).itemsize


class Registers(NamedTuple):
    """The registers that every thread starts with, and those that the two kinds of warpgroup then keep."""

    start: int
    producer: int
    consumer: int


@dataclass(frozen=True)
class Schedule:
    config: MatrixParameters
    shape: GemmShape
    #: Whether its program serves dynamic shapes. The tiles of `shape` are then only the largest that it takes.
    dynamic: bool = False

    @cached_property
    def steps(self) -> int:
        return steps_per_split(self.shape.k, self.config.tile_k, self.shape.split_k)

    @property
    def promotions(self) -> int:
        """Partial sums that are added to each total, where the configuration promotes."""
        return self.steps

    @property
    def filter_tiles(self) -> int:
        return ceil_div(self.shape.filters, self.config.tile_filters)

    @property
    def panels(self) -> int:
        """The different sets of weights that work tiles have."""
        return self.shape.count * self.filter_tiles * self.shape.split_k

    @property
    def work_tiles(self) -> int:
        return self.panels * ceil_div(self.shape.tiles, self.config.warpgroups_n)

    @property
    def resident_groups(self) -> int:
        """Work-groups that the device runs at once."""
        return self.config.facts.compute_units * self.config.resident_groups

    @property
    def groups(self) -> int:
        """Work-groups that are launched."""
        return min(self.work_tiles, self.resident_groups)

    @property
    def waves(self) -> int:
        return ceil_div(self.work_tiles, self.resident_groups)

    @property
    def waste(self) -> float:
        """The values of k and the filters that are multiplied, over those that are needed."""
        shape = self.shape
        padded_k = shape.split_k * self.steps * self.config.tile_k
        return padded_k / shape.k * self.filter_tiles * self.config.tile_filters / shape.filters

    @property
    def b_rows(self) -> int:
        """The rows of B that all consumers read together."""
        return self.config.warpgroups_n * self.shape.b_rows

    @cached_property
    def threads_k(self) -> int:
        """A producer's threads that share a row of B."""
        shape, k_slices = self.shape, self.config.k_slices
        if shape.whole_vectors:
            return min(8, k_slices)
        # Among equal choices the first has the fewest bank conflicts, or the most constants for the compiler to fold.
        choices = (4, 8, 2) if shape.rows_per_load > 1 else (1,) if shape.mixes_taps else (1, 2, 4)
        fitting = (threads for threads in choices if k_slices % threads == 0)
        if self.dynamic and shape.rows_per_load == shape.taps == 1:
            return max(fitting)  # so that a narrow tile, too, has work for every thread
        return min(fitting, key=lambda threads: self._row_loads(threads) / threads)

    @property
    def copies_pixels(self) -> bool:
        """Whether operand B goes to local memory as it is, and not through registers."""
        return self.shape.whole_vectors and self.config.operands.parts == 1

    @property
    def unrolls_loads(self) -> bool:
        """Whether a producer's steps are unrolled, so that their taps are constants."""
        return self.shape.mixes_taps and self.shape.split_k == 1 and self.steps <= 8

    def _row_loads(self, threads_k: int) -> int:
        return ceil_div(self.b_rows, WARPGROUP // threads_k * self.shape.rows_per_load)

    @property
    def a_stage_vectors(self) -> int:
        return self.config.operands.parts * self.shape.taps * self.config.k_slices * self.config.tile_filters

    @cached_property
    def local_layout(self) -> dict[str, int]:
        """The sizes of the parts of `SharedStorage`, as the kernel's defines."""
        size, b_rows = self.shape.target_bytes, round_up(self.b_rows, 8)
        subtile_n = SUBTILE_BYTES // size
        # Lines of the staging buffer are padded against bank conflicts.
        if self.shape.channels_last:
            lines, line_bytes = self.shape.pixels if self.shape.pooled else subtile_n, MMA_M * size + VECTOR_BYTES
        else:
            lines, line_bytes = MMA_M, SUBTILE_BYTES + max(8 * size, VECTOR_BYTES)
        # A tile has one vector of scales, or else each of four threads has a byte for each of its columns.
        scales = 1 if self.shape.taps > 1 else 4 * ceil_div(self.shape.pixels // 4, VECTOR_BYTES)
        return {
            "A_STAGE_VECTORS": self.a_stage_vectors,
            "B_ROWS": b_rows,
            "B_STAGE_VECTORS": self.config.operands.parts * self.config.k_slices * b_rows,
            "SCALE_VECTORS": self.config.warpgroups_n * scales if self.config.operands.scaled else 0,
            "AFFINE_VECTORS": self._affine_floats // 4,
            "SUBTILE_N": subtile_n,
            "LINE_BYTES": line_bytes,
            "STAGING_VECTORS": lines * line_bytes // VECTOR_BYTES,
        }

    @property
    def _affine_floats(self) -> int:
        """The scales and shifts that a step of copied pixels has."""
        prologue = self.shape.prologue
        return (1 + prologue.has_shift) * self.config.tile_k if prologue and self.copies_pixels else 0

    def _staging_vectors(self, stages: int) -> int:
        return self.local_layout["STAGING_VECTORS"]

    def _bytes(self, stages: int, a_stages: int) -> int:
        layout = self.local_layout
        # A stage has two mbarriers in a vector. Transformers need a third, and the step's scales and shifts.
        further = 1 + (1 + layout["AFFINE_VECTORS"]) * bool(self._affine_floats and self.config.producers)
        b_stages = stages * (layout["B_STAGE_VECTORS"] + layout["SCALE_VECTORS"] + further)
        staging = self.config.consumers * self._staging_vectors(stages)
        return VECTOR_BYTES * (b_stages + a_stages * layout["A_STAGE_VECTORS"] + staging)

    @property
    def _enough_stages(self) -> int:
        return min(self.config.stages, max(ENOUGH_STAGES, self.config.producers))

    @cached_property
    def weight_stationary(self) -> bool:
        """Whether each work-group can keep to one panel, and enough stages still fit beside all of its weights."""
        one_panel = self.panels == self.filter_tiles and self.resident_groups % self.filter_tiles == 0
        return one_panel and self._bytes(self._enough_stages, self.steps) <= self.config.local_limit

    def _a_stages(self, stages: int) -> int:
        return self.steps if self.weight_stationary else stages

    def bytes_with(self, stages: int) -> int:
        return self._bytes(stages, self._a_stages(stages))

    @cached_property
    def stages(self) -> int:
        """The stages that were asked for, or as many as fit. The synchronous main loop has no use for a second."""
        most = 1 if self.config.portable else self.config.stages
        return next((count for count in range(most, 1, -1) if self.bytes_with(count) <= self.config.local_limit), 1)

    @property
    def local_bytes(self) -> int:
        return self.bytes_with(self.stages)

    def is_as_good_as(self, other: "Schedule") -> bool:
        """Whether it fits the device, and keeps the other's pipeline and stationary weights."""
        fits = self.registers is not None and self.local_bytes <= self.config.local_limit
        reloads = other.weight_stationary and not self.weight_stationary and self.waves > 1
        return fits and not reloads and self.stages >= min(other.stages, self._enough_stages)

    @property
    def widths(self) -> list[int]:
        """The values of N that the program has instructions for."""
        shares = WIDTH_SHARES if self.dynamic else (1,)
        step = self.config.stride_n
        return sorted({step * max(1, round(share * self.shape.pixels / step)) for share in shares}, reverse=True)

    @property
    def ping_pong_steps(self) -> int:
        """The steps that a consumer starts ahead of the next. The first can lead the last by at most the stages.

        In a single wave there is no next work tile to overlap with, so the delay pays only where consumers promote.
        """
        followers = self.config.consumers - 1
        if not followers or not (self.dynamic or self.waves > 1 or self.config.promotes):
            return 0
        return min(PING_PONG_STEPS, self.steps, (self.stages - 1) // followers)

    @property
    def _loading_needs(self) -> int:
        config, shape = self.config, self.shape
        load = ceil_div(shape.rows_per_load, 2) if config.operands in (HALVES, BFLOATS) else shape.rows_per_load
        prefetched = 0 if self.copies_pixels else config.tile_k // self.threads_k * load
        needs = self._row_loads(self.threads_k) * (prefetched + shape.origin_registers) + PRODUCER_SPARE
        if shape.prologue:  # The scales and shifts, and a vector on its way.
            needs += (self._affine_floats // self.threads_k or 8) + 8
        return needs

    @property
    def _consumer_needs(self) -> int:
        config = self.config
        accumulators = config.repeats_m * self.shape.pixels // 2 * (1 + config.promotes)
        rows = 4 * config.repeats_m * (config.operands.scaled and self.shape.taps == 1)  # RowConstants
        rows += 4 * config.repeats_m * config.problem.quantized
        return round_up(accumulators + rows + CONSUMER_SPARE[Instruction(config.instruction)], 8)

    @cached_property
    def transformers(self) -> int:
        """The further warpgroups that apply a prologue to copied pixels: as many as have registers, and a stage."""
        config = self.config
        if not (self.shape.prologue and self.copies_pixels and config.producers) or config.portable:
            return 0
        counts = range(min(MOST_TRANSFORMERS, self.stages), 0, -1)
        return next((count for count in counts if self._registers_with(config.producers + count)), 0)

    @cached_property
    def registers(self) -> Registers | None:
        """The registers of each kind of thread, or None if the compute unit has too few."""
        return self._registers_with(self.config.producers + self.transformers)

    def _registers_with(self, producers: int) -> Registers | None:
        config, producer, consumer = self.config, round_up(self._loading_needs, 8), self._consumer_needs
        warpgroups = config.consumers + producers
        start = min(MOST_REGISTERS, REGISTER_FILE // (WARPGROUP * warpgroups * config.resident_groups) // 8 * 8)
        even = Registers(start, start, start) if max(producer, consumer) <= start else None
        # A producer that only copies gives registers to consumers that have none for a subtile of their residual.
        favours_consumers = self.shape.residual and self.copies_pixels and consumer + SUBTILE_REGISTERS > start
        if even and not favours_consumers:
            return even
        # Hopper can move registers between warpgroups. The compiler then grants a work-group all that there are,
        # and still wants each instruction to fit in what a thread starts with.
        if config.instruction != Instruction.WGMMA or config.resident_groups > 1:
            return even
        if self.shape.pixels // 2 + CONSUMER_SPARE[Instruction.WGMMA] > start:
            return None
        surplus = start * warpgroups - producer * producers - consumer * config.consumers
        if surplus < 0 or max(producer, consumer) > MOST_REGISTERS:
            return None
        sharers = config.consumers if favours_consumers else warpgroups
        consumer = min(MOST_REGISTERS, consumer + surplus // sharers // 8 * 8)
        left = (start * warpgroups - consumer * config.consumers) // producers // 8 * 8
        return Registers(start, min(MOST_REGISTERS, left), consumer)

    def residual_ahead(self, store_bytes: int) -> int:
        """The subtiles of a residual that fit the registers which a consumer does not need in its main loop."""
        assert self.registers
        subtiles = self.config.repeats_m * ceil_div(self.shape.pixels, self.local_layout["SUBTILE_N"])
        each = SUBTILE_REGISTERS * 4 // min(store_bytes, 4)
        return min(subtiles, max(0, self.registers.consumer - self._consumer_needs) // each)

    def defines(self) -> dict[str, int | str]:
        assert self.registers
        config, shape, is_wgmma = self.config, self.shape, self.config.instruction == Instruction.WGMMA
        return {
            **self.local_layout,
            **config.mma.defines,
            **(ptx_target(config.facts) if config.local_limit > config.facts.local_bytes or is_wgmma else {}),
            "LITERAL_BARRIERS": config.facts.architecture == "mma_sync",  # Hopper has barriers to spare.
            "MULTISTAGE": not config.producers,
            "SUBGROUPS_N": config.subgroups_n,
            "STAGING_VECTORS": self._staging_vectors(self.stages),
            **config.operands.defines,
            "PROMOTE": config.promotes,
            "TILE_FILTERS": config.tile_filters,
            "MAX_MMA_N": shape.pixels,
            "WIDTHS": ", ".join(map(str, self.widths)),
            "MAX_B_ROWS": self.b_rows,
            "K_SLICES": config.k_slices,
            "K_STEPS": self.steps,
            "SPLIT_K": shape.split_k,
            "WHOLE_VECTORS": shape.whole_vectors,
            "ROWS_PER_LOAD": shape.rows_per_load,
            "THREADS_K": self.threads_k,
            "UNROLL_LOADS": self.unrolls_loads and config.instruction != Instruction.WMMA_DPAS,  # RDNA 3 would spill.
            "CHANNELS_LAST": shape.channels_last,
            "TARGET_BYTES": shape.target_bytes,
            "STAGES": self.stages,
            "A_STAGES": self._a_stages(self.stages),
            "WEIGHT_STATIONARY": self.weight_stationary,
            "PING_PONG_STEPS": self.ping_pong_steps,
            "PRODUCERS": 0 if config.portable else config.producers,
            "TRANSFORMERS": self.transformers,
            "REGISTERS": self.registers.start,
            "PRODUCER_REGISTERS": self.registers.producer,
            "CONSUMER_REGISTERS": self.registers.consumer,
        }
