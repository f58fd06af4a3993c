"""Direct convolution that skips zero weights. See kernels/sparse/sparse_direct.cl."""

from dataclasses import dataclass

from autotune.algorithms.base import SWITCH, VECTORS, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div, patch_size
from autotune.algorithms.sparse.base import MAX_TAPS, CsrWeights


@dataclass(frozen=True)
class SparseDirect(CsrWeights):
    """Direct convolution that skips zero weights, or whole zero kernels."""

    name = "sparse_direct"

    whole_kernels: bool = parameter(False, SWITCH, meaning="skip only whole kernels, whose taps then share loads")
    weights_per_entry: int = parameter(1, (1, 2, 4), meaning="single weights in each iteration of the inner loop")
    work_height: int = parameter(1, meaning="rows that a work-item keeps in registers")
    work_width: int = parameter(1, meaning="neighbouring columns that a work-item keeps in registers")
    vector: int = parameter(1, VECTORS, meaning="distant columns in one load and one fma")

    @constraint("whole kernels come one at a time, and only their taps can share a column")
    def entries_suit(self) -> bool:
        if self.whole_kernels:
            return self.weights_per_entry == 1 and 1 < self.problem.taps <= MAX_TAPS
        return self.work_width == 1

    @constraint("where the zeros fill whole kernels of the usual sizes, single weights only cost more loads")
    def single_weights_help(self) -> bool:
        problem = self.problem
        return self.whole_kernels or problem.sparsity.endswith("weights") or not 1 < problem.taps <= 9

    @constraint(
        "a work-item's accumulators, two entries and a staged column fit its registers, and it is quick to build"
    )
    def work_is_small(self) -> bool:
        outputs = self.work_height * self.work_width * self.vector
        entry = self.entry_bytes // 4
        floats = self.work_filters * outputs + 2 * entry + self.patch_height * self.vector
        return self.fits_registers(floats) and self.work_filters * outputs * entry <= 2048

    @property
    def entry_weights(self) -> int | None:
        return None if self.whole_kernels else self.weights_per_entry

    @property
    def phases(self) -> int:
        """The columns of input from one work-item to the next."""
        return self.work_width * self.problem.stride[1]

    @property
    def patch_height(self) -> int:
        return patch_size(self.problem, self.work_height, 1)[0]

    @property
    def row_pitch(self) -> int:
        reach = (self.work_width - 1) * self.problem.stride[1] + self.problem.span[1] - 1
        return self.phases * (self.subgroup_items + reach // self.phases)

    @property
    def local_bytes(self) -> int:
        return 4 * self.vector * self.unroll * self.patch_height * self.row_pitch + self.window_bytes

    @property
    def blocks(self) -> int:
        """The work-groups along the strip of bands."""
        problem = self.problem
        # Neighbouring bands can share only zeros.
        padded = problem.width + max(problem.padding[1::2]) if problem.pads_with_zeros else problem.axes[1].padded
        band = max(ceil_div(padded, self.phases), ceil_div(problem.out_width, self.work_width))
        bands = problem.batch * ceil_div(problem.out_height, self.work_height)
        return ceil_div(bands * band, self.subgroup_items * self.vector)

    @property
    def waste(self) -> float:
        pixels = self.blocks * self.subgroup_items * self.vector * self.work_height * self.work_width
        return pixels * self.group_subgroups * self.work_filters / (self.problem.pixels * self.problem.group_filters)

    def describe(self, plan: PlanBuilder) -> None:
        plan.define(PHASES=self.phases, ROW_PITCH=self.row_pitch)
        self.compress_weights(plan, self.patch_height * self.row_pitch)
        plan.launch(
            "sparse/sparse_direct.cl",
            *("input", "entries", "row_ends", *OUTPUT),
            groups=self.blocks * self.problem.groups * self.group_subgroups // self.subgroups,
            items=(self.subgroup_items, self.subgroups),
        )
