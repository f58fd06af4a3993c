"""Layers with few filters, small groups or few channels on tensor cores. See kernels/skinny/matrix_skinny.cl."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from autotune.algorithms.base import Algorithm, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, balanced, ceil_div, round_up
from autotune.algorithms.counts import Counts, grid_counts, traffic
from autotune.algorithms.matrix.instructions import OCTET, WARP, Instruction, instructions_of, ptx_target
from autotune.algorithms.matrix.operands import OPERANDS, VECTOR_BYTES
from autotune.algorithms.matrix.skinny_tile import MMA_PIXELS, SkinnyTile, merged_gemm
from autotune.algorithms.matrix.warp_level import WarpLevel
from autotune.algorithms.storage import staged_run
from autotune.plans.facts import Facts
from autotune.plans.plan import Plan, Role
from autotune.problems.convolution import Problem

#: The registers that a work-item needs beside its accumulators and weights.
SPARE_REGISTERS = 32
#: Every work-group reads its filters' weights again, which costs too much in a group with more than these.
MAX_GROUP_WEIGHTS = 2**18
#: The passes of a warp's unrolled loops, and the vectors that a work-item copies.
MAX_UNROLLED, MAX_COPIES = 1024, 64


@dataclass(frozen=True)
class MatrixSkinny(WarpLevel):
    """Tensor cores for few filters, small groups, depthwise layers and few channels, in 16 bits and NHWC."""

    name = "matrix_skinny"
    precisions = ("fp16", "bf16")
    layouts = ("nhwc",)

    work_height: int = parameter(4, range(1, 33), meaning="the most rows of outputs that a warp keeps in registers")
    work_blocks: int = parameter(1, range(1, 17), meaning="the most blocks of eight filters that it keeps there")
    warps_m: int = parameter(1, range(1, 17), meaning="the most warps along the pixels, with 16 columns each")
    warps_n: int = parameter(4, range(1, 17), meaning="the most warps along the filters")
    block_width: int = parameter(16, range(1, 257), meaning="the most columns of outputs in a work-group's tile")
    unroll: int = parameter(4, range(1, 33), meaning="the most steps along K whose weights are in registers at once")

    @classmethod
    def searched_by_default(cls, problem: Problem, facts: Facts) -> bool:
        return problem.group_filters * problem.gemm_k <= MAX_GROUP_WEIGHTS

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return problem.group_filters <= 32 or problem.gemm_k <= 32

    @property
    def takes_prologue(self) -> bool:
        return self.problem.in_channels % OCTET == 0

    @property
    def takes_storages(self) -> tuple[bool, bool]:
        return self.problem.in_channels % OCTET > 0, True

    @cached_property
    def view(self) -> Problem:
        """The same tensors, as a layer that is one pixel wide where they allow it. Strips then run along its pixels."""
        problem = self.problem
        rows, columns = problem.axes
        storages = list(filter(None, problem.storages))
        if any(one.shuffle > 1 for one in storages):
            return problem
        if rows.is_pointwise and columns.is_pointwise:
            per_image = problem.prologue and problem.prologue.per_image
            images = problem.batch if per_image or any(one.layout == "nchw" for one in storages) else 1
            return problem.resized(problem.pixels // images, 1, batch=images)
        return problem if rows.padded > 1 else replace(problem, axes=(columns, rows))

    @cached_property
    def tile(self) -> SkinnyTile:
        """The largest tile that the parameters allow, made smaller where that takes no more tiles."""
        problem, largest, strips = self.view, self.dynamic_tile, MMA_PIXELS * self.warps_m
        width = balanced(problem.out_width, largest.width)
        work_height = balanced(problem.out_height, self.work_height)
        bands = balanced(ceil_div(problem.out_height, work_height), strips // width)
        images = balanced(problem.batch, strips // (width * bands))
        return replace(largest, images=images, bands=bands, width=width, work_height=work_height)

    @cached_property
    def dynamic_tile(self) -> SkinnyTile:
        """The tile that depends neither on the batch nor on the size of the image."""
        problem, strips = self.view, MMA_PIXELS * self.warps_m
        width = 1 if problem.out_width == 1 else min(self.block_width, strips)
        blocks, gemm_blocks = ceil_div(problem.out_channels, OCTET), merged_gemm(problem)[1]
        work_blocks = balanced(blocks, self.work_blocks)
        work_blocks = work_blocks if blocks == gemm_blocks else _aligned(work_blocks, gemm_blocks)
        warps_n = balanced(ceil_div(blocks, work_blocks), self.warps_n)
        if blocks == gemm_blocks:  # No warp may lie wholly past the filters of the only GEMM.
            work_blocks = ceil_div(balanced(blocks, warps_n * work_blocks), warps_n)
        else:
            warps_n = _aligned(warps_n, ceil_div(gemm_blocks, work_blocks))
        return SkinnyTile(
            problem=problem,
            images=1,
            bands=strips // width,
            width=width,
            work_height=self.work_height,
            work_blocks=work_blocks,
            warps_n=warps_n,
        )

    @property
    def k_slices(self) -> int:
        return self.view.kernel[1] * merged_gemm(self.view)[0]

    @property
    def steps(self) -> int:
        return ceil_div(self.k_slices, 2)

    @property
    def chunk_steps(self) -> int:
        return balanced(self.steps, self.unroll)

    def _registers(self, tile: SkinnyTile) -> int:
        weights = min(self.k_slices, 2 * self.chunk_steps) * self.view.kernel[0]
        affine = 2 * OCTET * bool(self.problem.prologue)
        return round_up(tile.work_blocks * (4 * tile.work_height + weights) + affine + SPARE_REGISTERS, 8)

    @constraint("a warp's accumulators and weights fit its registers, whatever the size of the image")
    def fits_registers(self) -> bool:
        # Each of a compute unit's four schedulers has its own quarter of the registers.
        items = round_up(WARP * self.warps_m * self.dynamic_tile.warps_n, 4 * WARP)
        return self._registers(self.dynamic_tile) <= min(self.facts.max_registers, self.facts.register_file // items)

    @constraint("the patch fits local memory, whatever the size of the image")
    def fits_local_memory(self) -> bool:
        return VECTOR_BYTES * self.dynamic_tile.local_vectors <= self.local_limit

    @constraint("more code than this is slow to build, or is no longer unrolled")
    def code_is_small(self) -> bool:
        tile, view = self.tile, self.view
        unrolled = max(tile.strip_rows, self.chunk_steps * view.kernel[0]) * tile.work_height * tile.work_blocks
        return unrolled <= MAX_UNROLLED and tile.local_vectors <= MAX_COPIES * tile.items

    @property
    def store_width(self) -> int:
        return math.gcd(OCTET, staged_run(self.problem.operands["output"]))

    @property
    def local_bytes(self) -> int:
        return VECTOR_BYTES * self.tile.local_vectors

    @property
    def local_limit(self) -> int:
        return max(instructions_of(self.facts), default=Instruction.EMULATED).local_limit(self.facts, 1)

    @property
    def expected_error(self) -> float:
        return self.problem.number_type.storage_error * (1 + 3 / math.sqrt(self.problem.elements["output"]))

    @property
    def waste(self) -> float:
        tile, k = self.tile, OCTET * self.k_slices * self.view.kernel[0]
        outputs = tile.count * MMA_PIXELS * tile.warps_m * tile.work_height * OCTET * tile.blocks
        return 2 * outputs * k / self.problem.flops

    def workload(self) -> Counts:
        problem, tile = self.view, self.tile
        items, steps = tile.items, self.steps
        weights = steps * problem.kernel[0] * tile.work_blocks
        copies, outputs = tile.images * tile.patch.image / items, tile.images * tile.height * tile.width / items
        stores = outputs * min(OCTET * tile.blocks, problem.out_channels) / self.store_width
        # A tile with only some of a pixel's channels moves short runs, which may end in the middle of a sector.
        runs = tile.filter_tiles > 1
        work = {
            "steps": ceil_div(steps, self.chunk_steps),
            "warp_mmas": weights * tile.work_height,
            "weight_loads": weights,
            "local_loads": steps * tile.strip_rows * ceil_div(tile.work_blocks, merged_gemm(problem)[1]),
            "gathers" if problem.in_channels % OCTET else "copies": copies,
            "copied_runs": copies / tile.slices * (tile.slices * OCTET < problem.in_channels),
            "copied_half_sectors": copies / tile.slices * runs * (tile.slices % 2),
            "outputs": tile.work_height * tile.work_blocks,
            "stores": stores,
            "stored_runs": outputs * runs,
            "stored_half_sectors": outputs * runs * (tile.blocks % 2),
            "images": tile.images,
        }
        return traffic(self) | grid_counts(self, work, tile.count, items, registers=self._registers(tile))

    def plan(self, *, dynamic_shape: bool = False) -> Plan:
        return Algorithm.plan(replace(self, problem=self.view), dynamic_shape=dynamic_shape)

    def describe(self, plan: PlanBuilder) -> None:
        problem, tile = self.problem, self.dynamic_tile if plan.dynamic_shape else self.tile
        plan.define(**OPERANDS[problem.precision][0].defines)
        plan.define(CHUNK_STEPS=self.chunk_steps, **self.mma.defines, **tile.defines())
        mixes_groups = problem.groups > 1 and math.gcd(problem.group_channels, problem.group_filters) % OCTET > 0
        plan.define(STORE_BYTES=problem.element_bytes * self.store_width, MIXES_GROUPS=mixes_groups)
        if VECTOR_BYTES * tile.local_vectors > Instruction.EMULATED.local_limit(self.facts, 1):
            plan.define(**ptx_target(self.facts))

        k = 2 * OCTET * round_up(self.steps, self.chunk_steps) * problem.kernel[0]
        weights = tile.filter_tiles * tile.blocks * OCTET * k
        plan.buffer("packed", Role.PREPARED, problem.element_bytes * weights)
        plan.prepare("skinny/skinny_pack.cl", "weights", "packed", elements=weights)
        plan.launch(
            "skinny/matrix_skinny.cl",
            *("input", "packed", "weights" if mixes_groups else "bias"),
            *OUTPUT,
            *plan.affine,
            groups=tile.count,
            items=(tile.items,),
            options=self.register_option(self._registers(tile)),
        )


def _aligned(most: int, size: int) -> int:
    """The largest count that is a multiple or a divisor of `size`, so that no share lies partly in two GEMMs."""
    return next(count for count in range(most, 0, -1) if count % size == 0 or size % count == 0)
