"""Weights packed in panels of filters, as kernels/common/pack_weights.cl lays them out."""

from autotune.algorithms.builder import PlanBuilder, ceil_div, round_up
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem

#: The values of k that a work-item of kernels/cpu/cpu_pack.cl takes.
BLOCK_K = 8


def pack_weights(
    plan: PlanBuilder, problem: Problem, *, panel: int, padded_k: int, tap_major: bool, on_cpu: bool = False
) -> None:
    """Prepares the buffer `packed`, with panels of `panel` filters that are padded to `padded_k` along K.

    A quantised layer's K counts words, and its caller defines TAP_VALUES.
    """
    count = problem.groups * round_up(problem.group_filters, panel) * padded_k
    plan.floats("packed", Role.PREPARED, count)
    plan.define(PANEL_FILTERS=panel, PADDED_K=padded_k, TAP_MAJOR=tap_major)
    if on_cpu and not problem.has_constant_weights:
        plan.define(BLOCK_K=BLOCK_K)
        plan.prepare(
            "cpu/cpu_pack.cl", "weights", "packed", elements=count // (panel * padded_k) * ceil_div(padded_k, BLOCK_K)
        )
    else:
        plan.prepare("common/pack_weights.cl", "weights", "packed", elements=count)
