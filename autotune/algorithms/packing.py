"""Weights packed in panels of filters, as kernels/common/pack_weights.cl lays them out."""

from autotune.algorithms.builder import PlanBuilder, round_up
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem


def pack_weights(plan: PlanBuilder, problem: Problem, *, panel: int, padded_k: int, tap_major: bool) -> None:
    """Prepares the buffer `packed`, with panels of `panel` filters that are padded to `padded_k` along K.

    A quantised layer's K counts words, and its caller defines TAP_VALUES.
    """
    count = problem.groups * round_up(problem.group_filters, panel) * padded_k
    plan.floats("packed", Role.PREPARED, count)
    plan.define(PANEL_FILTERS=panel, PADDED_K=padded_k, TAP_MAJOR=tap_major)
    plan.prepare("common/pack_weights.cl", "weights", "packed", elements=count)
