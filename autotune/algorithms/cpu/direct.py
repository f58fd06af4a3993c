"""Direct convolution on a CPU, in NCHW. See kernels/cpu/cpu_direct.cl."""

import math
from dataclasses import dataclass

from autotune.algorithms.base import constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, balanced, ceil_div, is_pointwise, overhang, round_up
from autotune.algorithms.cpu.base import LINE_FLOATS, CpuAlgorithm, off_cache_sets
from autotune.algorithms.cpu.gemm import CpuGemm
from autotune.algorithms.packing import pack_weights
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem

#: With more, a plane and its sums leave the first-level cache.
MAX_PLANE_FLOATS = 2048
#: Tiles shrink until each core has this many tasks.
TASKS_FOR_A_CORE = 8
#: A smaller tile is not worth a task of its own.
MIN_TILE_PIXELS = 256
MAX_PATCH_FLOATS = 2**22
#: `cpu_gemm` is the better default for an image with fewer outputs than this.
MIN_IMAGE_PIXELS = 32
#: It is also the better one for a group with at least this many filters and this many planes in its patch.
MANY_FILTERS, MANY_PLANES = 32, 256


def planes_of(problem: Problem) -> int:
    """The planes of a patch: one for each channel and each phase of the stride."""
    phases_y, phases_x = map(min, problem.stride, problem.span)
    return problem.group_channels * phases_y * phases_x


@dataclass(frozen=True)
class CpuDirect(CpuAlgorithm):
    """NCHW layers for CPUs, with vectors along the pixels of a patch that stays in a core's cache."""

    name = "cpu_direct"
    layouts = ("nchw",)
    #: Its loads reach past the end of a plane, where the layer itself might be writing.
    takes_slices = False

    work_filters: int = parameter(4, range(1, 15), meaning="the most filters that a core keeps in registers")
    work_vectors: int = parameter(8, range(1, 17), meaning="the most vectors of pixels that it keeps for each")
    patch_kib: int = parameter(32, range(1, 4097), meaning="the size to aim at for the patch, over all channels")
    waves: int = parameter(1, range(1, 65), meaning="work-groups for each core")

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        """Whether vectors of pixels suit the layer. They do not if an image fills few, or the layer is a large GEMM."""
        if math.prod(problem.output_size) < MIN_IMAGE_PIXELS:
            return not CpuGemm.is_good_default(problem, facts)
        return problem.group_filters < MANY_FILTERS or planes_of(problem) < MANY_PLANES

    @property
    def panel(self) -> int:
        """The filters in a panel. Panels are made as equal as they can be."""
        return balanced(self.problem.group_filters, self.work_filters)

    @property
    def run_vectors(self) -> int:
        """The most vectors of pixels whose accumulators fit the registers beside a tap's pixels and a weight."""
        return min(self.work_vectors, (self.registers - 1) // (self.panel + 1))

    @property
    def halo(self) -> tuple[int, int]:
        (span_y, span_x), (stride_y, stride_x) = self.problem.span, self.problem.stride
        return (span_y - 1) // stride_y, (span_x - 1) // stride_x

    def tile(self, wanted_floats: int) -> tuple[int, int]:
        """The widest tile, and the floats in a plane. A tile is narrow enough to have several times the halo's rows."""
        (halo_height, halo_width), run = self.halo, self.run_vectors * self.vector
        width = max(1, (wanted_floats // (4 * halo_height + 1) - halo_width) // run) * run
        return width, off_cache_sets(max(wanted_floats, (width + halo_width) * (2 * halo_height + 1)))

    @constraint("even the smallest patch is far larger than a core's cache")
    def patch_is_small(self) -> bool:
        return planes_of(self.problem) * self.tile(0)[1] <= MAX_PATCH_FLOATS

    @property
    def waste(self) -> float:
        pixels = math.prod(self.problem.output_size)
        return overhang((self.problem.group_filters, self.panel), (pixels, self.run_vectors * self.vector))

    def describe(self, plan: PlanBuilder) -> None:
        problem, planes, cores = self.problem, planes_of(self.problem), self.facts.compute_units
        panels = problem.groups * ceil_div(problem.group_filters, self.panel)
        wanted = min(MAX_PLANE_FLOATS, self.patch_kib * 256 // planes)
        if not plan.dynamic_shape:
            wanted = min(wanted, max(MIN_TILE_PIXELS, problem.pixels * panels // (TASKS_FOR_A_CORE * cores)))
        width, plane = self.tile(wanted)
        sums = off_cache_sets(plane + self.run_vectors * self.vector)
        scratch = round_up(planes * plane + self.panel * sums, LINE_FLOATS)
        groups = min(self.waves * cores, panels * ceil_div(problem.pixels, MIN_TILE_PIXELS))

        pack_weights(plan, problem, panel=self.panel, padded_k=problem.gemm_k, tap_major=False, on_cpu=True)
        if is_pointwise(problem):  # An image is then one long row.
            row = "(sizes.s1 * sizes.s2)" if plan.dynamic_shape else problem.height * problem.width
            plan.define(HEIGHT=1, WIDTH=row)
        plan.define(RUN_VECTORS=self.run_vectors, MAX_TILE_WIDTH=width)
        plan.define(PLANE_FLOATS=plane, SUMS_FLOATS=sums, SCRATCH_FLOATS=scratch)
        plan.floats("scratch", Role.SCRATCH, groups * scratch)
        plan.launch("cpu/cpu_direct.cl", "input", "packed", "scratch", *OUTPUT, groups=groups, items=(1,))
