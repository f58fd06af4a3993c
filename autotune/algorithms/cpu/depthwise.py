"""Depthwise convolution on a CPU. See kernels/cpu/cpu_depthwise.cl."""

from dataclasses import dataclass, replace

from autotune.algorithms.base import constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, balanced, ceil_div, overhang
from autotune.algorithms.cpu.base import MAX_BLOCK_PIXELS, CpuAlgorithm
from autotune.algorithms.packing import pack_weights
from autotune.algorithms.stencil import MAX_PATCH_WIDTH
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.precisions import PRECISIONS


@dataclass(frozen=True)
class CpuDepthwise(CpuAlgorithm):
    """Depthwise layers in NHWC for CPUs, a vector of channels at a time."""

    name = "cpu_depthwise"
    layouts = ("nhwc",)
    kinds = ("2-D", "3-D")
    precisions = tuple(PRECISIONS)

    work_pixels: int = parameter(4, range(1, 17), meaning="the most pixels of a row that a core keeps in registers")

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        depthwise = 1 < problem.groups == problem.in_channels == problem.out_channels
        return None if depthwise else "it is for depthwise layers with one filter for each channel"

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return problem.groups >= 8

    @constraint("a wider patch unrolls into code that is slow to build")
    def patch_is_small(self) -> bool:
        return (self.work_pixels - 1) * self.problem.stride[1] + self.problem.span[1] <= MAX_PATCH_WIDTH

    @property
    def waste(self) -> float:
        width = self.problem.out_width
        return overhang((width, balanced(width, self.work_pixels)), (self.problem.groups, self.vector))

    def describe(self, plan: PlanBuilder) -> None:
        problem = self.problem
        # The weights have the shape of a dense layer's with one channel, and are packed as those.
        plan.define(GROUPS=1, CHANNELS=1, LAST_PANEL_START=(last := max(0, problem.groups - self.vector)))
        if problem.quantized:
            plan.define(TAP_VALUES=self.word_values)
        dense = replace(problem, groups=1, in_channels=1)
        pack_weights(
            plan, dense, panel=self.vector, padded_k=problem.taps, tap_major=False, on_cpu=True, last_start=last
        )
        plan.define(GROUPS=problem.groups, CHANNELS=problem.in_channels)
        cores, parts = self.facts.compute_units, 1
        if not plan.dynamic_shape:
            plan.define(WORK_PIXELS=balanced(problem.out_width, self.work_pixels))
            # The GEMMs on either side share a small image out by its channels, and each core's stay in its cache.
            parts = min(cores, ceil_div(problem.groups, self.vector)) if problem.pixels <= MAX_BLOCK_PIXELS else 1
        plan.define(CHANNEL_PARTS=parts)
        groups = min(cores, parts * problem.slices * problem.out_height)
        plan.launch("cpu/cpu_depthwise.cl", "input", "packed", *OUTPUT, groups=groups, items=(1,))
