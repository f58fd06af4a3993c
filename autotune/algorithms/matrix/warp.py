"""Implicit GEMM on tensor cores, straight from global memory. See kernels/warp/matrix_warp.cl."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from autotune.algorithms.base import SWITCH, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, balanced, ceil_div, is_pointwise, round_up, vector_width
from autotune.algorithms.counts import Counts, grid_counts, traffic
from autotune.algorithms.matrix.instructions import OCTET, WARP, Instruction
from autotune.algorithms.matrix.operands import OPERANDS, VECTOR_BYTES, Operands
from autotune.algorithms.matrix.packing import pack_weights, packed_arguments
from autotune.algorithms.matrix.warp_level import WarpLevel
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem

#: The vectors of a step, one for each lane that shares a pixel.
K_SLICES = 4
#: Each row of four lanes has its own pixels.
LANE_ROWS = WARP // K_SLICES
#: The registers that a lane needs beside its operands and accumulators.
SPARE_REGISTERS = 28


class WarpTiling(NamedTuple):
    """The parameters, made smaller where that takes no more tiles or steps."""

    work_blocks: int
    filter_tiles: int
    warps_n: int
    sliced_k: int
    chunk_steps: int
    chunks: int


@dataclass(frozen=True)
class MatrixWarp(WarpLevel):
    """Tensor cores with no pipeline, for float32 layers that are short or have few filters."""

    name = "matrix_warp"
    precisions = ("fp32", "tf32")
    kinds = ("2-D", "3-D")

    precise: bool = parameter(False, SWITCH, meaning="take the more exact of the precision's two operand formats")
    work_pixels: int = parameter(4, (2, 4, 8), meaning="pixels of a lane; a warp has eight times as many")
    work_blocks: int = parameter(4, range(1, 17), meaning="the most blocks of eight filters for a warp")
    vector: int = parameter(4, (1, 2, 4), meaning="the most pixels in one load or store, in NCHW")
    warps_m: int = parameter(1, range(1, 17), meaning="warps along the pixels")
    warps_n: int = parameter(1, range(1, 17), meaning="the most warps along the filters")
    sliced_k: int = parameter(1, range(1, 17), meaning="the most warps that share each sum, through local memory")
    unroll: int = parameter(1, range(1, 9), meaning="the most steps along K whose operands are in registers at once")

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether the layer has one tap or few filters, since it loads its inputs again for each tap."""
        return problem.gemm_k >= 8 and (problem.taps == 1 or problem.group_filters <= 32)

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return False

    @property
    def operands(self) -> Operands:
        return OPERANDS[self.problem.precision][self.precise]

    @property
    def takes_prologue(self) -> bool:
        return self.problem.groups == 1 and self.problem.in_channels % self.operands.vector_k == 0

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        return False, self.problem.operands["output"].keeps_vectors

    @property
    def channels_last(self) -> bool:
        """Whether a store lies along the filters."""
        filters = self.problem.group_filters
        return self.problem.layout == "nhwc" and filters > OCTET and filters % 2 == 0

    @property
    def adjacent_pixels(self) -> int:
        problem = self.problem
        plane = problem.out_height * problem.out_width
        return math.gcd(self.vector, self.work_pixels, plane) if problem.layout == "nchw" and self.aligned else 1

    @property
    def store_width(self) -> int:
        return vector_width(self.problem.group_filters) if self.channels_last else self.adjacent_pixels

    @property
    def rows_per_load(self) -> int:
        return self.adjacent_pixels if is_pointwise(self.problem) else 1

    @property
    def k_per_load(self) -> int:
        whole_vectors = self.problem.layout == "nhwc" and self.problem.group_channels % self.operands.vector_k == 0
        return 4 if whole_vectors else 1

    @property
    def load_width(self) -> int:
        return self.rows_per_load * self.k_per_load

    @cached_property
    def tiling(self) -> WarpTiling:
        blocks = ceil_div(self.problem.group_filters, OCTET)
        work_blocks = round_up(balanced(blocks, self.work_blocks), 1 + self.channels_last)
        filter_tiles = ceil_div(blocks, work_blocks)
        steps = ceil_div(self.problem.gemm_k, K_SLICES * self.operands.vector_k)
        own_steps = ceil_div(steps, self.sliced_k)
        chunk_steps = balanced(own_steps, self.unroll)
        chunks = ceil_div(own_steps, chunk_steps)
        sliced_k, warps_n = ceil_div(steps, chunks * chunk_steps), balanced(filter_tiles, self.warps_n)
        return WarpTiling(work_blocks, filter_tiles, warps_n, sliced_k, chunk_steps, chunks)

    @property
    def steps(self) -> int:
        return self.tiling.sliced_k * self.tiling.chunks * self.tiling.chunk_steps

    @property
    def items(self) -> int:
        return WARP * self.warps_m * self.tiling.warps_n * self.tiling.sliced_k

    @property
    def work_groups(self) -> int:
        along_pixels = ceil_div(self.problem.pixels, LANE_ROWS * self.work_pixels * self.warps_m)
        return self.problem.groups * along_pixels * ceil_div(self.tiling.filter_tiles, self.tiling.warps_n)

    @property
    def accumulators(self) -> int:
        return 2 * self.work_pixels * self.tiling.work_blocks

    @property
    def registers(self) -> int:
        """An estimate of a lane's registers. With a single chunk, encoded inputs take the place of the loaded ones."""
        problem, tiling, fragment = self.problem, self.tiling, VECTOR_BYTES // 4 * self.operands.parts
        inputs = self.work_pixels * self.operands.vector_k
        encoded = self.work_pixels * fragment * (tiling.chunks > 1)
        # Each load keeps an address. With padding it also keeps the coordinates that it checks.
        origins = self.work_pixels // self.rows_per_load * (5 if any(problem.padding) else 2)
        operands = tiling.chunk_steps * (inputs + tiling.work_blocks * fragment) + encoded
        affine = 2 * self.operands.vector_k * bool(problem.prologue)
        return self.accumulators + operands + origins + affine + SPARE_REGISTERS

    @property
    def register_cap(self) -> int:
        """The most registers with which a compute unit holds as many work-groups as with `registers`."""
        # Each of its four schedulers has its own quarter of the registers, which are handed out in eights.
        warps, quarter = self.items // WARP, self.facts.register_file // (4 * WARP)
        resident = max(1, quarter // round_up(self.registers, 8) * 4 // warps)
        return min(self.facts.max_registers, quarter // ceil_div(resident * warps, 4) // 8 * 8)

    @constraint("a lane's operands and accumulators fit its registers")
    def fits_registers(self) -> bool:
        return self.registers <= self.register_cap

    @property
    def local_bytes(self) -> int:
        return 4 * self.items * self.accumulators * (self.tiling.sliced_k > 1)

    @property
    def local_limit(self) -> int:
        return Instruction.EMULATED.local_limit(self.facts, 1)

    @property
    def expected_error(self) -> float:
        return self.operands.error * (1 + 3 / math.sqrt(self.problem.elements["output"]))

    @property
    def waste(self) -> float:
        k = self.steps * K_SLICES * self.operands.vector_k
        return 2 * self.work_groups * self.items // self.tiling.sliced_k * self.accumulators * k / self.problem.flops

    def workload(self) -> Counts:
        problem, tiling, operands = self.problem, self.tiling, self.operands
        steps, groups = tiling.chunks * tiling.chunk_steps, self.work_groups
        inputs = steps * self.work_pixels * operands.vector_k
        weights = steps * tiling.work_blocks * operands.parts
        apart = problem.stride[1] * self.adjacent_pixels / self.rows_per_load
        work = {
            "steps": tiling.chunks,
            "warp_mmas": steps * self.work_pixels * tiling.work_blocks * (2 * operands.parts - 1),
            "encodings": inputs * operands.parts,
            "loads": inputs / self.load_width,
            "loaded_lines": K_SLICES * inputs * (apart if problem.layout == "nchw" else 1),
            "tap_indices": inputs * (problem.group_channels % operands.vector_k > 0),
            "weight_loads": weights,
            "outputs": self.accumulators / tiling.sliced_k,
            "stores": self.accumulators / tiling.sliced_k / self.store_width,
            "local_loads": self.accumulators * (tiling.sliced_k > 1),
        }
        # The warps of a work-group find in the L1 cache what one of them has loaded.
        tile_lines = self.warps_m * self.work_pixels + tiling.warps_n * tiling.work_blocks
        fetched = {"fetched_vectors": ceil_div(groups, self.facts.compute_units) * tile_lines * self.steps}
        return traffic(self) | fetched | grid_counts(self, work, groups, self.items, registers=self.register_cap)

    def describe(self, plan: PlanBuilder) -> None:
        problem, operands, tiling = self.problem, self.operands, self.tiling
        plan.define(PROMOTE=problem.precision == "fp32", **self.mma.defines, **operands.defines)
        plan.define(WORK_BLOCKS=tiling.work_blocks, WARPS_N=tiling.warps_n, SLICED_K=tiling.sliced_k)
        plan.define(K_SLICES=K_SLICES, K_STEPS=self.steps, CHUNK_STEPS=tiling.chunk_steps, SPLIT_K=1, PATCH=False)
        plan.define(MMA_N=LANE_ROWS * self.work_pixels, TILE_FILTERS=OCTET * tiling.work_blocks)
        plan.define(CHANNELS_LAST=self.channels_last, STORE_WIDTH=self.store_width)
        plan.define(ADJACENT_PIXELS=self.adjacent_pixels, ROWS_PER_LOAD=self.rows_per_load, K_PER_LOAD=self.k_per_load)

        stage_vectors = operands.parts * K_SLICES * OCTET * tiling.work_blocks
        plan.define(A_STAGE_VECTORS=stage_vectors, FILTERS_OUTERMOST=True)
        vectors = problem.groups * tiling.filter_tiles * self.steps * stage_vectors
        pack_weights(plan, operands, vectors, "matrix_pack.cl", "weights")
        plan.launch(
            "warp/matrix_warp.cl",
            *("input", *packed_arguments(operands)),
            *OUTPUT,
            *plan.affine,
            groups=self.work_groups,
            items=(self.items,),
            options=self.register_option(self.register_cap),
        )
