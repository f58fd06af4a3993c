"""Subgroups of work-items that skip the same zeros, and their compressed weights. See kernels/sparse/csr.h."""

from abc import abstractmethod
from dataclasses import dataclass

from autotune.algorithms.base import BuiltIn, constraint, parameter
from autotune.algorithms.builder import PlanBuilder, ceil_div, round_up
from autotune.algorithms.gemm.tiling import available_registers
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem

#: A kernel with more taps than this is too large for one entry.
MAX_TAPS = 49


@dataclass(frozen=True)
class Sparse(BuiltIn):
    skips_zeros = True

    subgroup_items: int = parameter(
        32, meaning="work-items in a subgroup, which share their filters and skip zeros together"
    )
    subgroups: int = parameter(4, meaning="subgroups in a work-group")

    @classmethod
    def is_good_default(cls, problem: Problem, facts: Facts) -> bool:
        return False

    @classmethod
    def least_flops(cls, problem: Problem) -> int:
        return int(super().least_flops(problem) * problem.density)

    @constraint("the work-group is larger than the device allows")
    def group_fits(self) -> bool:
        return self.subgroup_items * self.subgroups <= self.facts.max_work_items

    def fits_registers(self, floats: int) -> bool:
        """Whether that many floats, and 16 registers for addresses, fit a work-item."""
        items = 1 if self.facts.own.profile == "cpu" else self.subgroup_items * self.subgroups
        return floats + 16 <= available_registers(self.facts, items)


@dataclass(frozen=True)
class CsrWeights(Sparse):
    """A kernel that iterates over weights in compressed sparse rows."""

    work_filters: int = parameter(1, meaning="filters that a work-item keeps in registers")
    unroll: int = parameter(1, meaning="channels in each step through local memory")
    window: int = parameter(0, range(1025), meaning="entries that each step copies to local memory")

    @property
    @abstractmethod
    def entry_weights(self) -> int | None:
        """The single weights in an entry, or None if it is a whole kernel."""

    @property
    def entry_bytes(self) -> int:
        return 8 * self.entry_weights if self.entry_weights else round_up(4 * (self.problem.taps + 1), 16)

    @property
    def window_bytes(self) -> int:
        return self.subgroups * self.window * self.entry_bytes

    @property
    def group_subgroups(self) -> int:
        return round_up(ceil_div(self.problem.group_filters, self.work_filters), self.subgroups)

    def compress_weights(self, plan: PlanBuilder, channel_pitch: int) -> None:
        """Prepares `entries` and `row_ends`, with room for weights that have no zero at all."""
        problem, weights_per_entry = self.problem, self.entry_weights
        subgroups, steps = problem.groups * self.group_subgroups, ceil_div(problem.group_channels, self.unroll)
        channels = min(self.unroll, problem.group_channels)
        count = problem.group_channels
        if weights_per_entry:
            count = steps * ceil_div(channels * problem.taps, weights_per_entry)
        capacity = self.work_filters * count + 1 + self.window  # Prefetching reads past the last entry.
        plan.define(WHOLE_KERNELS=not weights_per_entry, WEIGHTS_PER_ENTRY=weights_per_entry or 1)
        plan.define(ENTRY_BYTES=self.entry_bytes, ENTRY_ALIGNMENT=min(self.entry_bytes, 16))
        plan.define(CAPACITY=capacity, GROUP_SUBGROUPS=self.group_subgroups, CHANNEL_PITCH=channel_pitch)
        plan.buffer("entries", Role.PREPARED, subgroups * capacity * self.entry_bytes)
        plan.buffer("row_ends", Role.PREPARED, 4 * subgroups * steps * self.work_filters)
        plan.prepare("sparse/sparse_compress.cl", "weights", "entries", "row_ends", elements=subgroups)
