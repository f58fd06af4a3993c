"""All that an algorithm of your own needs, and that the built-in families use: see docs/reference/plugins.md."""

from autotune.algorithms.base import SWITCH, Algorithm, constraint, parameter
from autotune.algorithms.builder import OUTPUT, PlanBuilder, ceil_div
from autotune.algorithms.registry import load
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.convolution import Problem

__all__ = [
    "OUTPUT",
    "SWITCH",
    "Algorithm",
    "Facts",
    "PlanBuilder",
    "Problem",
    "Role",
    "ceil_div",
    "constraint",
    "load",
    "parameter",
]
