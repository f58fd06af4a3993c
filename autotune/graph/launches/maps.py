"""The launches of a map: see kernels/graph/map.cl."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autotune.algorithms.builder import ceil_div
from autotune.graph.expressions import FLOAT, Call, nodes_of, substituted, type_of
from autotune.graph.launches.common import (
    Access,
    GeneratedPlan,
    batch_for,
    combining,
    function_macro,
    in_runs,
    with_rank,
)
from autotune.graph.launches.sizing import CPU_VECTOR, MIN_ROW, RESIDENT_GROUPS, Sizing, fills
from autotune.graph.operations import Map
from autotune.graph.tensors import View, merged_axes
from autotune.plans.facts import Facts

#: Work-items that share a reduction each take at least this many terms.
MIN_TERMS = 4
#: Where they read far apart, this many neighbouring results are computed side by side, so that loads are coalesced.
MIN_ADJACENT = 8
#: The most terms whose loads a work-item of a desktop GPU has in flight.
MAX_BATCH = 8
#: The registers that a long reduction may use. Left to itself, NVIDIA's compiler saves them by waiting for each load.
REDUCTION_REGISTERS = 128
#: A reduction is worth a second launch only if each work-item would otherwise take more terms than this.
#: With dynamic shapes it must be worth a build too.
MAX_UNSPLIT_TERMS, DYNAMIC_UNSPLIT_TERMS = 32, 256
#: On a CPU a second launch is worth as much as gathering this many terms.
MIN_GATHERED = 2**15
#: For dynamic shapes: the fewest axes of results, the terms whose loads are in flight, and the sharers of a result.
DYNAMIC_RANK, DYNAMIC_BATCH, DYNAMIC_SHARERS = 3, 4, 32
#: A transpose is visited in runs of this many bytes of its widest type, and neighbouring runs lie along the other axis.
RUN_BYTES = 64
#: The rows that a work-item takes where they all read the same values of an operand, such as a scale for each channel.
SHARING_ROWS = 2
#: The functions of floats whose results jump, besides those that give integers.
STEPPED = ("round", "floor", "ceil", "trunc")


def launch_map(plan: GeneratedPlan, operation: Map, facts: Facts) -> None:
    whole = _Schedule(operation, facts, plan.sizing, plan.dynamic_shape)
    if whole.gathers() and not plan.dynamic_shape:
        stages = _split(operation, whole.reduced[-1], CPU_VECTOR, plan, interleaved=True)
    elif (parts := whole.parts()) > 1:
        stages = _split(operation, whole.reduced[0], parts, plan, interleaved=False)
    else:
        return whole.launch(plan)
    for stage in stages:
        _Schedule(stage, facts, plan.sizing, plan.dynamic_shape).launch(plan)


class _Schedule:
    """How one launch spreads a map's results and terms over work-items."""

    def __init__(self, operation: Map, facts: Facts, sizing: Sizing, dynamic_shape: bool) -> None:
        self.operation, self.facts, output = operation, facts, operation.output
        views = output, *operation.operands
        # Reduced axes come first, each group in the order in which the memory is best visited.
        lead = max(views, key=lambda view: view.distinct)
        self.reduced = [axis for axis in lead.order if not output.strides[axis] and output.shape[axis] > 1]
        (self.term_sizes, term_strides), (sizes, strides) = (
            merged_axes([output.shape[a] for a in axes], [[view.strides[a] for a in axes] for view in views])
            for axes in (self.reduced, [axis for axis in output.order if output.strides[axis]])
        )
        sizes, strides = sizes or [1], [own or [0] for own in strides]
        # Where an image's three colours come last, a CPU copies four pixels at once rather than scatter each colour.
        in_fours = facts.profile == "cpu" and not dynamic_shape and _interleaves(operation, sizes, strides)
        if facts.profile == "cpu" and sizes[-1] < MIN_ROW and not in_fours:
            longest = sizes.index(max(sizes))
            for values in (sizes, *strides):
                values.append(values.pop(longest))
        sizes, strides = with_rank(DYNAMIC_RANK * dynamic_shape, sizes, strides)
        merged = [
            replace(view, shape=(*self.term_sizes, *sizes), strides=(*of_terms, *of_results))
            for view, of_terms, of_results in zip(views, term_strides, strides, strict=True)
        ]

        self.terms, self.results = math.prod(self.term_sizes), math.prod(sizes)
        self.adjacent_terms = lead.order[-1] in self.reduced if self.reduced else False
        self.access = (
            Access(merged, 1) if self.adjacent_terms else _access(merged, operation, facts, sizing, dynamic_shape)
        )
        self.access = Access(merged, 4, rows=4) if in_fours else self.access
        self.sharers, self.unsplit_terms = 1, DYNAMIC_UNSPLIT_TERMS if dynamic_shape else MAX_UNSPLIT_TERMS
        if self.terms > 1 and facts.profile != "cpu":
            room = sizing.items_for(facts) // (1 if self.adjacent_terms else MIN_ADJACENT)
            wanted = DYNAMIC_SHARERS if dynamic_shape else self.terms // MIN_TERMS
            self.sharers = 1 << max(0, min(room, wanted).bit_length() - 1)
        sizes = list(self.access.views[0].shape[len(self.term_sizes) :])
        self.grid = sizing.grid_for(sizes, self.access.lanes, facts, dynamic_shape, self.sharers)

    def gathers(self) -> bool:
        """Whether a CPU would gather many terms one by one, which it could load as whole vectors."""
        if self.facts.profile != "cpu" or not self.adjacent_terms or self.terms * self.results < MIN_GATHERED:
            return False
        vectors, rest = divmod(self.operation.output.shape[self.reduced[-1]], CPU_VECTOR)
        return vectors > 1 and not rest

    def parts(self) -> int:
        """Into how many equal parts the slowest reduced axis is cut, so that a desktop GPU has enough work-groups."""
        steps, units = ceil_div(self.terms, self.sharers), self.facts.compute_units
        if self.facts.profile != "desktop" or steps <= self.unsplit_terms or self.grid.groups >= 2 * units:
            return 1
        most = min(RESIDENT_GROUPS * units // self.grid.groups, steps // MAX_BATCH)
        return max(parts for parts in range(1, most + 1) if self.operation.output.shape[self.reduced[0]] % parts == 0)

    def launch(self, plan: GeneratedPlan) -> None:
        operation, most = self.operation, MAX_BATCH if self.facts.profile == "desktop" else 1
        steps = ceil_div(self.terms, self.sharers)
        defines: dict[str, int | str] = {"REDUCED_RANK": len(self.term_sizes), "TERMS": 1, "RESULTS": self.results}
        if self.terms > 1:
            defines["TERMS"], steps = plan.sized(self.terms), DYNAMIC_BATCH if plan.dynamic_shape else steps
        defines |= {"SHARERS": self.sharers, "ADJACENT_TERMS": self.adjacent_terms}
        defines |= {"BATCH": batch_for(steps, most, operation.value)}
        defines |= {"SUMS_FLOATS": operation.reduction == "sum" and type_of(operation.output) == FLOAT}
        calls = (node for node in nodes_of(operation.value) if isinstance(node, Call) and node.computed_in == FLOAT)
        defines |= {"STEPPED": any(one.function in STEPPED or one.dtype != FLOAT for one in calls)}
        operands = {view: f"x->operand{number}[lane]" for number, view in enumerate(operation.operands)}
        generated = function_macro("EXPRESSION", operation.value, operands, plan.number)
        combined = combining(operation.reduction, operation.output)
        registers = REDUCTION_REGISTERS if steps > 2 * MAX_BATCH else 0
        plan.launch("map", self.access, self.grid, defines | combined, generated=generated, registers=registers)


def _interleaves(operation: Map, sizes: Sequence[int], strides: Sequence[Sequence[int]]) -> bool:
    """Whether a map only copies fewer than four planes of floats into pixels, whose number four divides."""
    x = operation.value
    copies = type(x) is View and x.dtype == operation.output.dtype == FLOAT and not operation.reduction
    return copies and len(sizes) > 1 and sizes[-1] < 4 and sizes[-2] % 4 == 0 and strides[1][-2] == 1


def _access(views: Sequence[View], operation: Map, facts: Facts, sizing: Sizing, dynamic_shape: bool) -> Access:
    """How work-items visit an operation's views, whose axes have been merged."""
    shape = views[0].shape
    if facts.profile == "desktop" and not operation.reduction and math.prod(shape[:-1]) > 1:
        if not dynamic_shape:
            return _transposing(views, facts, sizing) or _in_rows(views, facts, sizing)
        if shape[-1] < 4:
            return Access(views, 1, rows=1)
    # Whether a vector divides the rows of an image or of a transpose changes with the size, and would cost a build.
    along_image = operation.output.rank > 3 and operation.output.order[-1] > 1
    if dynamic_shape and (along_image or any(view.strides[-1] not in (0, 1) for view in views)):
        return Access(views, 1)
    return Access(views, sizing.vector_for(shape[-1], views, facts, dynamic_shape))


def _transposing(views: Sequence[View], facts: Facts, sizing: Sizing) -> Access | None:
    """Visits a transpose so that neighbouring work-items fill whole sectors, both as they read and as they write."""
    result, source = views[0], max(views[1:] or views, key=lambda view: view.distinct)
    shape, written, read = result.shape, result.rank - 1, source.order[-1]
    if read == written or source.distinct < source.size or shape[written] < 4:
        return None
    if shape[read] < 4:
        return _in_rows(in_runs(in_runs(views, written, shape[written]), read, shape[read]), facts, sizing)
    # Vectors go along the axis that can have them, and that in the narrower tensor if both can.
    choices = ((written, read, result), (read, written, source))
    along, across, _ = max(choices, key=lambda one: (math.gcd(shape[one[0]], 8), -np.dtype(one[2].dtype).itemsize))
    widest = max(2, *(np.dtype(view.dtype).itemsize for view in (result, source)))
    if (run := math.gcd(shape[along], RUN_BYTES // widest)) < 4:
        return None
    return Access(in_runs(in_runs(views, across, shape[across]), along, run), sizing.vector_for(run, views, facts))


def _in_rows(views: Sequence[View], facts: Facts, sizing: Sizing) -> Access:
    """Gives a work-item several rows if they are short, as an image's three colours are, or if they share values."""
    *_, rows, length = views[0].shape
    if length < 4:
        vector = min(4, sizing.vector_for(rows, views, facts))
        return Access(views, vector, rows=vector)
    vector, last = sizing.vector_for(length, views, facts), views[0].rank - 1
    shares = any(view.strides[-2:] == (0, 1) for view in views)
    if shares and vector > 1 and rows % SHARING_ROWS == 0 and fills(views[0], SHARING_ROWS * vector, facts):
        return Access(in_runs(in_runs(views, last - 1, SHARING_ROWS), last, vector), vector, rows=SHARING_ROWS)
    return Access(views, vector)


def _split(operation: Map, axis: int, parts: int, plan: GeneratedPlan, *, interleaved: bool) -> tuple[Map, Map]:
    """A reduction of each part of an axis, and the reduction of their results."""

    def cut(view: View) -> View:
        size, stride = view.shape[axis] // parts, view.strides[axis]
        shape, strides = list(view.shape), list(view.strides)
        shape[axis], strides[axis] = size, stride * parts if interleaved else stride
        return replace(view, shape=(parts, *shape), strides=(stride if interleaved else size * stride, *strides))

    output = cut(operation.output)
    shape = parts, *(size if stride else 1 for size, stride in zip(output.shape[1:], output.strides[1:], strict=True))
    order = (*output.order[1:], 0) if interleaved else output.order
    partials = View.dense(plan.scratch("partials", math.prod(shape), type_of(output)), shape, order)
    value = substituted(operation.value, {view: cut(view) for view in operation.operands})
    return (
        replace(operation, output=partials.broadcast(output.shape), value=value),
        replace(operation, output=replace(output, shape=shape), value=partials),
    )
