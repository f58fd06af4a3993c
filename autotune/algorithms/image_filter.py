"""The kernel of `filter2d`. See kernels/image/filter2d.cl."""

from dataclasses import dataclass

from autotune.algorithms.base import SWITCH, VECTORS, BuiltIn, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div, overhang, round_up
from autotune.algorithms.matrix.instructions import instructions_of
from autotune.problems.image_filter import ImageProblem
from autotune.problems.precisions import STORAGE_TYPES, largest_integer

#: The most products in a work-item's unrolled code for one row, and floats in its registers on a GPU and on a CPU.
MAX_PRODUCTS, MAX_FLOATS, MAX_CPU_FLOATS = 1024, 160, 1024
#: A column at an edge is cut into pieces this many kernels tall. Each also reads a kernel's height of rows above it.
EDGE_KERNELS = 2


@dataclass(frozen=True)
class ImageFilter(BuiltIn):
    """Filters of interleaved images in their own type, each work-item moving down a strip."""

    name = "filter2d"
    layouts = ("nhwc",)
    kinds = ("image",)

    vector: int = parameter(4, VECTORS, meaning="adjacent values of a row in one load and one fma")
    work_vectors: int = parameter(1, range(1, 9), meaning="vectors across a work-item's strip")
    work_height: int = parameter(32, meaning="rows of a work-item's strip")
    items: int = parameter(64, meaning="work-items in a work-group")
    unroll: bool = parameter(True, SWITCH, meaning="unroll the taps, which keeps the sums in registers")
    aligned: bool = parameter(False, SWITCH, meaning="load and store aligned vectors, if the rows' length allows it")
    rows_ahead: int = parameter(0, range(9), meaning="rows of an 8-bit image that are loaded ahead, as packed words")
    prefetch_rows: int = parameter(0, range(17), meaning="further rows of those that are prefetched into the cache")
    ptx: bool = parameter(False, SWITCH, meaning="unpack and pack those words with NVIDIA's own instructions")
    registers: int = parameter(0, range(256), meaning="a cap on a work-item's registers, or 0 for none")

    @property
    def portable(self) -> bool:
        return not self.ptx

    @property
    def row_length(self) -> int:
        return self.problem.width * self.problem.in_channels

    @property
    def strip_width(self) -> int:
        return self.vector * self.work_vectors

    @property
    def is_aligned(self) -> bool:
        return self.aligned and self.row_length % self.vector == 0

    @constraint("more sums or pixels than this spill out of the registers, and more code is slow to build")
    def work_is_small(self) -> bool:
        problem = self.problem
        patch = self.strip_width + (problem.kernel[1] - 1) * problem.in_channels
        floats = problem.kernel[0] * self.strip_width + self.aligned * patch
        most = MAX_CPU_FLOATS if self.facts.profile == "cpu" else MAX_FLOATS
        products = problem.elements["weights"] * self.work_vectors * max(1, self.rows_ahead)
        return not self.unroll or (floats <= most and products <= MAX_PRODUCTS)

    @constraint("only unrolled taps can pick their values from aligned vectors in registers")
    def aligned_is_unrolled(self) -> bool:
        return self.unroll or not self.aligned

    @constraint("packed words need an 8-bit image and output, and rows of aligned vectors of at least four values")
    def words_are_whole(self) -> bool:
        has_bytes = self.problem.operands["input"].dtype == self.problem.operands["output"].dtype == "uint8"
        return not self.rows_ahead or (has_bytes and self.is_aligned and self.vector >= 4)

    @constraint("only packed words are prefetched")
    def prefetch_is_used(self) -> bool:
        return bool(self.rows_ahead or not self.prefetch_rows)

    @constraint("this device's compiler has no option that caps registers")
    def registers_can_be_capped(self) -> bool:
        return not self.registers or bool(self.facts.register_option)

    @constraint("the PTX is for packed words, on Ampere and later")
    def ptx_exists(self) -> bool:
        return not self.ptx or bool(self.rows_ahead and instructions_of(self.facts))

    @property
    def waste(self) -> float:
        """The work done over the work needed. Each strip starts a kernel's height above its first output."""
        problem = self.problem
        rows = problem.height + ceil_div(problem.height, self.work_height) * (problem.kernel[0] - 1)
        return rows / problem.height * overhang((self.row_length, self.strip_width))

    def describe(self, plan: PlanBuilder) -> None:
        problem = self.problem
        assert isinstance(problem, ImageProblem)
        plan.define(INPUT_TYPE=STORAGE_TYPES[problem.image_type], OUTPUT_TYPE=STORAGE_TYPES[problem.output_type])
        plan.define(LARGEST_OUTPUT=largest_integer(problem.output_type), SEPARABLE=problem.separable)
        plan.define(ALIGNED=self.is_aligned, FLOAT_INPUT=not largest_integer(problem.image_type))
        strips = ceil_div(problem.height, self.work_height) * ceil_div(self.row_length, self.strip_width)
        groups = ceil_div(problem.batch * strips, self.items) + self._define_edges(plan)
        options = self.facts.register_option.format(self.registers) if self.registers else ""
        plan.launch(
            "image/filter2d.cl", "input", "weights", *OUTPUT, groups=groups, items=(self.items,), options=options
        )

    def _define_edges(self, plan: PlanBuilder) -> int:
        """Returns the number of work-groups that only serve the strips at the left and right edges."""
        problem, width = self.problem, self.strip_width
        past_the_end = width - 1 if plan.dynamic_shape else -self.row_length % width
        before, after = (
            round_up(side * problem.in_channels, self.vector if self.is_aligned else 1)
            for side in problem.padding[1::2]
        )
        left, right = ceil_div(before, width), ceil_div(after + past_the_end, width)
        apart, height = self.facts.profile != "cpu", EDGE_KERNELS * problem.kernel[0]
        plan.define(LEFT_STRIPS=left, RIGHT_STRIPS=right, EDGES_APART=apart, EDGE_HEIGHT=height)
        edges = self.row_length - max(0, ceil_div(self.row_length, width) - left - right) * width
        return ceil_div(problem.batch * ceil_div(problem.height, height) * edges, self.items) if apart else 0
