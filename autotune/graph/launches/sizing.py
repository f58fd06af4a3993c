"""The vector width and the work-groups of a generated kernel: the rules, and the values that tuning tries instead."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autotune.algorithms.builder import PLAIN_ITEMS, ceil_div, round_up
from autotune.graph.tensors import Shape, View
from autotune.plans.facts import Facts

#: The work-group size on a desktop GPU, and the work-groups that keep one of its compute units busy.
DESKTOP_ITEMS, RESIDENT_GROUPS = 256, 4
#: On a CPU a work-group takes several rows, since starting one costs as much as a short row. These are its most
#: work-items, the most in a row, and those that make a vector.
CPU_ITEMS, CPU_ROW, CPU_VECTOR = 4096, 256, 16
#: Rows that are shorter than this do not make vectors.
MIN_ROW = 8
#: The rows of a CPU's work-group with dynamic shapes.
DYNAMIC_ROWS = 8
#: For each class of device, the values that are tried for the fields of a `Sizing`, one field after the other.
ALTERNATIVES: Mapping[str, Mapping[str, Sequence[int]]] = {
    "desktop": {"vector": (1, 4, 8), "items": (64, 128, 512)},
    "mobile": {"vector": (1, 4, 8), "items": (32, 128, 256)},
    "cpu": {"items": (256, 1024, 8192)},
}


class Grid(NamedTuple):
    groups: int
    items: int
    #: On a CPU: the rows that the work-groups cover, of which each takes `group_rows`.
    rows: int = 0
    group_rows: int = 1

    def dimensions(self) -> tuple[Shape, Shape]:
        """The work-groups and their work-items along each dimension of a launch."""
        if not self.rows:
            return (self.groups,), (self.items,)
        return (self.groups, ceil_div(self.rows, self.group_rows)), (self.items, self.group_rows)


@dataclass(frozen=True)
class Sizing:
    """The tunable choices of an operation's kernels. A rule decides each that is 0."""

    #: The places that a work-item loads at once, where that divides the adjacent ones.
    vector: int = 0
    #: The work-items of a work-group, which is a power of two.
    items: int = 0

    def vector_for(self, adjacent: int, views: Sequence[View], facts: Facts, dynamic_shape: bool = False) -> int:
        """The places that a work-item loads at once. A CPU's compiler makes its vectors across work-items instead.

        On a desktop GPU narrow numbers come eight at a time, unless compute units would then stay idle.
        """
        if self.vector and adjacent % self.vector == 0:
            return self.vector
        narrow = facts.profile == "desktop" and any(np.dtype(view.dtype).itemsize <= 2 for view in views)
        if narrow and adjacent % 8 == 0 and (dynamic_shape or fills(views[0], 8, facts)):
            return 8
        return 4 if adjacent % 4 == 0 and facts.profile != "cpu" else 1

    def items_for(self, facts: Facts) -> int:
        wanted = self.items or (DESKTOP_ITEMS if facts.profile == "desktop" else PLAIN_ITEMS)
        return 1 << min(wanted, facts.max_work_items).bit_length() - 1

    def grid_for(self, sizes: Sequence[int], lanes: int, facts: Facts, dynamic_shape: bool, sharers: int = 1) -> Grid:
        rows, length, items = math.prod(sizes[:-1]), sizes[-1], self.items_for(facts)
        if facts.profile != "cpu" or length < MIN_ROW:
            return Grid(ceil_div(rows * length // lanes, items // sharers), items)
        # With dynamic shapes all but the shortest rows share a program. Some drivers build again for each group size.
        items = items if dynamic_shape and length > CPU_VECTOR else cpu_row(length, facts)
        spare = DYNAMIC_ROWS if dynamic_shape else rows // (2 * RESIDENT_GROUPS * facts.compute_units)
        group_rows = min(rows if self.items else spare, min(self.items or CPU_ITEMS, facts.max_work_items) // items)
        return Grid(ceil_div(length, items), items, rows, max(1, group_rows))


#: What an operation gets until it is tuned.
BY_RULE = Sizing()


def fills(result: View, lanes: int, facts: Facts) -> bool:
    """Whether each compute unit of a desktop GPU has a work-group, if each work-item has that many lanes."""
    return result.size >= lanes * DESKTOP_ITEMS * facts.compute_units


def cpu_row(length: int, facts: Facts) -> int:
    """The work-items of a CPU's work-group along a row: whole vectors, which cut it into about equal parts."""
    return min(round_up(ceil_div(length, ceil_div(length, CPU_ROW)), CPU_VECTOR), facts.max_work_items)
