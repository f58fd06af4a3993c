"""Split-K, for layers with too few outputs to fill a device. See kernels/common/split_k.h."""

from collections.abc import Iterator
from contextlib import contextmanager

from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div
from autotune.plans.plan import Argument, Role
from autotune.problems.convolution import Problem

LAST_SPLIT_HAS_WORK = "the last part of split-K would have nothing to sum"


def steps_per_split(k: int, tile_k: int, splits: int) -> int:
    """The steps of `tile_k` that each of `splits` parts takes, to cover a sum of length `k`."""
    return ceil_div(k, splits * tile_k)


def last_split_has_work(k: int, tile_k: int, splits: int) -> bool:
    return (splits - 1) * steps_per_split(k, tile_k, splits) * tile_k < k


def can_store(problem: Problem, splits: int) -> bool:
    """Whether the output's storage allows the splits. Their sums are added up in the order in which they lie."""
    return splits == 1 or not problem.operands["output"].is_reordered


@contextmanager
def split_k_result(plan: PlanBuilder, splits: int) -> Iterator[tuple[Argument, ...]]:
    """Gives the arguments for a kernel's RESULT_PARAMETERS. After the block, adds up any partial sums."""
    plan.define(SPLIT_K=splits)
    if splits == 1:
        yield OUTPUT
        return
    problem = plan.problem
    plan.buffer("partials", Role.SCRATCH, splits * problem.elements["output"] * problem.number_type.accumulator_bytes)
    plan.define(OUTPUT_TENSOR_CHANNELS=problem.out_channels)
    yield ("bias", "partials") if problem.quantized else ("partials",)
    plan.define(OUTPUT_TENSOR_CHANNELS=problem.operands["output"].tensor.extents[1])
    plan.launch_epilogue("partials")
