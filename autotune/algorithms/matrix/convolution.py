"""Implicit GEMM and direct convolution on tensor cores. See kernels/matrix/matrix_convolution.cl."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from autotune.algorithms.base import constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, balanced, ceil_div, is_pointwise, round_up
from autotune.algorithms.counts import Counts, split_k_traffic
from autotune.algorithms.matrix.base import Matrix
from autotune.algorithms.matrix.instructions import MMA_M, Instruction, instructions_of
from autotune.algorithms.matrix.operands import BYTES, OPERANDS, TF32_FLOATS, VECTOR_BYTES, Operands
from autotune.algorithms.matrix.schedule import GemmShape, dynamic_vector_width
from autotune.algorithms.split_k import LAST_SPLIT_HAS_WORK, can_store, last_split_has_work, split_k_result
from autotune.algorithms.storage import staged_run
from autotune.algorithms.winograd.base import phase_taps
from autotune.plans.facts import Facts
from autotune.problems.convolution import Pair, Problem
from autotune.problems.phases import Placement
from autotune.problems.precisions import PRECISIONS

#: A step holds the weights of every tap that shares a patch, and the patch reaches as far as they do.
MAX_SHIFTS, MAX_SPAN = 25, 17
#: Pooling in a tile may take this many times the instructions, since windows that overlap make tiles overlap.
MAX_POOLED_WORK = 1.5
#: Rows of this many pixels fill a cache line. A program for dynamic shapes need not hold wider ones.
WIDE_ENOUGH = 32


@dataclass(frozen=True, kw_only=True)
class ConvolutionShape(GemmShape):
    #: The rows and columns of outputs in a tile, and the width of its patch. Without a patch, zeros.
    block: Pair = (0, 0)
    pitch: int = 0


@dataclass(frozen=True)
class MatrixConvolution(Matrix):
    kinds = ("2-D", "3-D")
    precisions = tuple(PRECISIONS)

    split_k: int = parameter(1, range(1, 65), meaning="work-groups that share each sum, through the workspace")
    #: For phases of a transposed convolution, whose output or partial sums it then stores in place of its own.
    placement: Placement | None = None

    @property
    @abstractmethod
    def offsets(self) -> int:
        """The taps that lengthen K: see kernels/matrix/taps.h."""

    @property
    def has_zero_taps(self) -> bool:
        """Whether it multiplies floats by taps that the kernel lacks: see kernels/matrix/zero_taps.h."""
        return False

    @property
    def formats(self) -> tuple[Operands, ...]:
        problem = self.problem
        return (BYTES[problem.operands["input"].dtype],) if problem.quantized else OPERANDS[problem.precision]

    @property
    def operands(self) -> Operands:
        return self.formats[-1 if self.precise else 0]

    @property
    def takes_prologue(self) -> bool:
        problem = self.problem
        is_possible = problem.layout == "nhwc" or problem.element_bytes == 4
        is_loaded_once = self.offsets <= math.prod(problem.stride)
        return (
            is_possible and is_loaded_once and problem.groups == 1 and problem.in_channels % self.operands.vector_k == 0
        )

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        """It reads an input that it gathers anyway, and writes an output that only its staging buffer reaches."""
        problem, is_nhwc = self.problem, self.problem.layout == "nhwc"
        writes = (is_nhwc or problem.operands["output"].keeps_vectors) and can_store(problem, self.split_k)
        return is_nhwc and problem.in_channels % self.operands.vector_k > 0, writes and not self.has_zero_taps

    @constraint("8-bit and 16-bit numbers are multiplied exactly, so there is no more exact format")
    def format_exists(self) -> bool:
        return self.precise < len(self.formats)

    @constraint(LAST_SPLIT_HAS_WORK)
    def splits_have_work(self) -> bool:
        return last_split_has_work(self.schedule.shape.k, self.tile_k, self.split_k)

    @constraint("split-K is for layers with too few work tiles to fill the device")
    def splits_are_needed(self) -> bool:
        return self.split_k == 1 or self.schedule.work_tiles <= 4 * self.split_k * self.schedule.resident_groups

    @property
    def expected_error(self) -> float:
        # The instruction truncates a float that was copied as it is, where a producer would have rounded it.
        truncated = self.operands is TF32_FLOATS and self.schedule.shape.whole_vectors
        error = math.hypot(self.operands.error * (1.4 if truncated else 1), self.problem.number_type.storage_error)
        return error * (1 + 3 / math.sqrt(self.problem.elements["output"]))  # Over few outputs, it scatters.

    @property
    def waste(self) -> float:
        shape = self.schedule.shape
        return self.schedule.waste * shape.tiles * shape.pixels / self.problem.pixels

    def gemm_shape(
        self, *, tiles: int, pixels: int, b_rows: int, taps: int = 1, block: Pair = (0, 0), pitch: int = 0
    ) -> ConvolutionShape:
        problem = self.problem
        prologue = problem.prologue if problem.prologue and self.takes_prologue else None
        divides = problem.group_channels % self.operands.vector_k == 0
        adjacent_rows = is_pointwise(problem) and problem.layout == "nchw"
        return ConvolutionShape(
            count=problem.groups,
            filters=problem.group_filters,
            k=self.offsets * problem.group_channels,
            tiles=tiles,
            pixels=pixels,
            b_rows=b_rows,
            taps=taps,
            split_k=self.split_k,
            whole_vectors=divides and problem.layout == "nhwc",
            mixes_taps=not divides,
            rows_per_load=self.along_pixels(problem.height * problem.width) if adjacent_rows else 1,
            origin_registers=(3 if pitch or any(problem.padding) else 1)
            + len(problem.axes[:-2])
            + bool(prologue and prologue.per_image),
            channels_last=problem.layout == "nhwc" or bool(self.placement),
            target=problem.operands["output"].dtype if self.split_k == 1 else problem.number_type.accumulator,
            residual=self.split_k == 1 and bool(problem.epilogue.residual),
            prologue=prologue,
            block=block,
            pitch=pitch,
        )

    def store_bytes(self, *, dynamic_shape: bool = False) -> int:
        """The bytes in one store, which lies along what is adjacent in the output and stays within a tile's row."""
        problem, shape = self.problem, self.schedule.shape
        assert isinstance(shape, ConvolutionShape)
        filters = staged_run(problem.operands["output"]) if problem.storages[1] else problem.group_filters
        line = filters if shape.channels_last else problem.out_height * problem.out_width
        rows = (problem.out_width, shape.block[1], shape.pitch) if shape.pitch and not shape.channels_last else ()
        line = line if rows or shape.channels_last else math.gcd(line, shape.pixels)
        width = self.placement.run(problem) if self.placement else math.gcd(line, *rows)
        if dynamic_shape and not shape.channels_last:
            width = 1 if not self.aligned else math.gcd(width, 2) if rows else dynamic_vector_width(width)
        return math.gcd(VECTOR_BYTES, shape.target_bytes * width)

    def workload(self) -> Counts:
        return split_k_traffic(self, self.split_k) | self.gemm_counts(self.store_bytes())

    def describe(self, plan: PlanBuilder) -> None:
        schedule, store_bytes = self.define_schedule(plan), self.store_bytes(dynamic_shape=plan.dynamic_shape)
        shape = schedule.shape
        assert isinstance(shape, ConvolutionShape)
        self.define_stores(plan, schedule, store_bytes=store_bytes, finished=self.split_k == 1)
        plan.define_sized(BLOCK_HEIGHT=shape.block[0], BLOCK_WIDTH=shape.block[1])
        plan.define(PATCH=bool(shape.pitch))

        self.pack(plan, schedule, "matrix_pack.cl", "weights")
        if self.placement:
            _define_placement(plan, self.placement)
            results = OUTPUT if self.split_k == 1 else ("output",)
            return self.multiply(plan, schedule, "matrix_convolution.cl", "input", *results)
        if self.has_zero_taps:
            plan.define(ZERO_TAPS=True)
        with split_k_result(plan, self.split_k) as result:
            self.multiply(plan, schedule, "matrix_convolution.cl", "input", *result, *["weights"] * self.has_zero_taps)


def _define_placement(plan: PlanBuilder, placement: Placement) -> None:
    """Adds the defines with which kernels/transposed/in_place.h stores each phase in its place."""
    plan.define(PHASES_IN_PLACE=True, **({"PHASES_ALONG_ROWS": True} if plan.problem.layout == "nchw" else {}))
    plan.define(PHASES_Y=placement.phases[0], PHASES_X=placement.phases[1])
    plan.define(UPSAMPLING_Y=placement.stride[0], UPSAMPLING_X=placement.stride[1])
    plan.define(FIRST_ROW=placement.first[0], FIRST_COLUMN=placement.first[1])
    plan.define(EXTRA_ROWS=placement.extra[0], EXTRA_COLUMNS=placement.extra[1])


@dataclass(frozen=True)
class MatrixGemm(MatrixConvolution):
    """Implicit GEMM on tensor cores, for any layer."""

    name = "matrix_gemm"

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether it is sure to gain. The three instructions of fp32 are not on mma.sync, which is slow on GeForce."""
        fast = problem.precision != "fp32" or Instruction.WGMMA in instructions_of(facts)
        return fast and problem.group_filters >= 32

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        has_format = problem.element_bytes <= 2 or Instruction.WMMA_DPAS not in instructions_of(facts)
        return has_format and problem.group_filters >= 8

    @property
    def offsets(self) -> int:
        return self.problem.taps

    def tilings(self) -> Iterator[ConvolutionShape]:
        for pixels in range(self.mma_n, 0, -self.stride_n):
            yield self.gemm_shape(tiles=ceil_div(self.problem.pixels, pixels), pixels=pixels, b_rows=pixels)


@dataclass(frozen=True)
class MatrixDirect(MatrixConvolution):
    """Direct convolution on tensor cores, whose taps share a patch of the input in local memory."""

    name = "matrix_direct"

    block_width: int = parameter(8, range(1, 257), meaning="the most columns of outputs in a warpgroup's tile")

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        if not 1 < math.prod(phase_taps(problem)) <= MAX_SHIFTS or max(problem.span) > MAX_SPAN:
            return f"it needs from 2 to {MAX_SHIFTS} taps for each stride, within {MAX_SPAN} pixels"
        if any(stride > 1 and dilation > 1 for stride, dilation in zip(problem.stride, problem.dilation, strict=True)):
            return "it takes a stride or a dilation, but not both"
        return None

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether it is sure to gain. Only wgmma's local memory has room for two stages of the weights of all taps."""
        suits = problem.stride == (1, 1) and problem.group_channels >= 8
        return suits and Instruction.WGMMA in instructions_of(facts) and MatrixGemm.is_good_default(problem, facts)

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether the smallest step's weights leave local memory for a patch, and with wgmma for a second stage."""
        parts = 2 if problem.precision == "fp32" else 1
        least = math.prod(phase_taps(problem)) * parts * 2 * MMA_M * VECTOR_BYTES
        instruction = max(instructions_of(facts), default=Instruction.EMULATED)
        needed = least * (1.25 if instruction in (Instruction.MMA_SYNC, Instruction.WMMA_DPAS) else 2)
        return MatrixGemm.searched_by_default(problem, facts) and needed <= instruction.local_limit(facts, 1)

    def _offsets(self, folded: int) -> int:
        problem = self.problem
        (stride_y, stride_x), (height, width) = problem.stride, problem.kernel
        return problem.z.kernel * min(stride_y, height) * min(folded * stride_x, width)

    @cached_property
    def folded(self) -> int:
        """The strides along a row that lengthen K. A first layer's bytes would otherwise fill little of it."""
        taps, room = phase_taps(self.problem)[1], 2 * self.operands.vector_k * self.problem.quantized
        fitting = (count for count in range(taps, 1, -1) if self._offsets(count) * self.problem.group_channels <= room)
        return balanced(taps, next(fitting, 1))

    @property
    def offsets(self) -> int:
        return self._offsets(self.folded)

    @property
    def has_zero_taps(self) -> bool:
        return not self.problem.quantized and self.offsets * math.prod(self.shifts) > self.problem.taps

    @property
    def shifts(self) -> Pair:
        """The rows and columns of taps that share a patch."""
        taps_y, taps_x = phase_taps(self.problem)
        return taps_y, ceil_div(taps_x, self.folded)

    @property
    def halo(self) -> Pair:
        (shifts_y, shifts_x), (gap_y, gap_x) = self.shifts, self.problem.dilation
        return (shifts_y - 1) * gap_y, (shifts_x - 1) * self.folded * gap_x

    @property
    def widest(self) -> int:
        return min(self.block_width, self.mma_n)

    @property
    def dynamic_halo(self) -> int:
        halo_y, halo_x = self.halo
        return halo_y * (self.widest + halo_x) + halo_x

    def narrowings(self) -> Iterator[Self]:
        for config in super().narrowings():
            yield config
            yield replace(config, block_width=min(self.block_width, WIDE_ENOUGH))

    @staticmethod
    def can_pool(problem: Problem) -> bool:
        size = (output := problem.operands["output"]).bytes // output.elements
        return problem.layout == "nhwc" and size < 4 and problem.out_channels * size % 16 == 0

    @property
    def takes_pool(self) -> bool:
        return self._pooled_tiling is not None

    @cached_property
    def _pooled_tiling(self) -> ConvolutionShape | None:
        """The tiles of whole windows that take the fewest instructions, unless pooling would slow the main loop."""
        problem, pool, halo_x = self.problem, self.problem.pool, self.halo[1]
        if not pool or self.split_k > 1:
            return None
        plain, shapes = replace(self, problem=replace(problem, pool=None)).schedule, []
        height, width = problem.operands["output"].extents[2:]
        for columns in {balanced(width, most) for most in range(1, self.mma_n // 2)}:
            tallest = (self.mma_n + halo_x) // (pool.span(columns) + halo_x)
            if (most := pool.axis(tallest - 2 * pool.padding).outputs) > 0:
                rows = balanced(height, most)
                tiles = problem.batch * ceil_div(height, rows) * ceil_div(width, columns)
                shapes.append(replace(self._tiling(pool.span(rows), pool.span(columns), tiles), pooled=True))
        able = (one for one in shapes if self._schedule_for(one).is_as_good_as(plain))
        best = min(able, key=lambda one: (one.tiles * one.b_rows, one.block), default=None)
        is_cheap = best and best.tiles * best.pixels <= MAX_POOLED_WORK * plain.shape.tiles * plain.shape.pixels
        return best if is_cheap else None

    def _tiling(self, height: int, width: int, tiles: int) -> ConvolutionShape:
        halo_y, halo_x = self.halo
        pitch = width + halo_x
        pixels = round_up(height * pitch - halo_x, self.stride_n)
        b_rows, taps = pixels + halo_y * pitch + halo_x, math.prod(self.shifts)
        return self.gemm_shape(tiles=tiles, pixels=pixels, b_rows=b_rows, taps=taps, block=(height, width), pitch=pitch)

    def tilings(self) -> Iterator[ConvolutionShape]:
        if self._pooled_tiling:
            yield self._pooled_tiling
            return
        problem, halo_x = self.problem, self.halo[1]
        # An even width lets two pixels leave in one store.
        even = round_up(ceil_div(problem.out_width, ceil_div(problem.out_width, self.widest)), 2)
        width = min(even, self.widest, problem.out_width)
        tallest = min((self.mma_n + halo_x) // (width + halo_x), problem.out_height)
        for height in range(tallest, 0, -1):
            tiles = problem.slices * ceil_div(problem.out_height, height) * ceil_div(problem.out_width, width)
            yield self._tiling(height, width, tiles)

    def describe(self, plan: PlanBuilder) -> None:
        if self.folded > 1:
            plan.define(FOLDED_X=self.folded)
        super().describe(plan)
