"""Weights packed in panels of filters, as kernels/pack_weights.cl lays them out."""

from autotune.algorithms.builder import PlanBuilder, round_up
from autotune.plan import Role
from autotune.problem import Problem


def pack_weights(plan: PlanBuilder, problem: Problem, *, panel: int, depth: int, tap_major: bool) -> None:
    """Prepares the buffer `packed`, with panels of `panel` filters that are padded to `depth` products."""
    count = problem.groups * round_up(problem.group_filters, panel) * depth
    plan.floats("packed", Role.PREPARED, count)
    plan.define(PANEL_FILTERS=panel, PACKED_DEPTH=depth, TAP_MAJOR=tap_major)
    plan.prepare("pack_weights.cl", "weights", "packed", elements=count)
