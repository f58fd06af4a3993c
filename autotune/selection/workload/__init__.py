"""Counts the work of one call on a GPU, from an algorithm alone: making its Plan would take far longer.

Each count is for the busiest compute unit. Those called `serial_` are what a work-item does one after another, over all
waves, and bound the time by latency. The others add up all work-groups, and bound it by throughput. Families use one
name only for work of about the same cost, since the fit draws their coefficients together.
"""

from autotune.selection.workload import matrix, portable  # noqa: F401  They register their families.
from autotune.selection.workload.counts import Counts, preparation, workload

__all__ = ["Counts", "preparation", "workload"]
