"""Makes one convolution of those that read one input alike, such as an Inception block's 1×1 layers or q, k and v.

Their results are copied out of slices of its own, and `share_storage` removes those copies. So a layer takes part only
if all that read its result can read a slice.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from autotune.graph.operations import Convolution, Graph, Map, Operation
from autotune.graph.passes.merging import origins_of, readers_of, rewritten, writers_of
from autotune.graph.passes.share_storage import can_lie_in
from autotune.graph.passes.weights import FILTERS, concatenated, is_rewritable, new_operand
from autotune.problems.operand import is_aligned


def merge_siblings(graph: Graph) -> Graph:
    readers, families = readers_of(graph), defaultdict[Hashable, list[Convolution]](list)
    for one in graph.operations:
        has_siblings = isinstance(one, Convolution) and len(readers[one.input.tensor]) > 1
        if has_siblings and is_rewritable(one, graph.static) and one.problem.groups == 1 and not one.residual:
            families[one.input, replace(one.problem, out_channels=1), one.constants].append(one)
    replacements: dict[Operation, list[Operation]] = {}
    for family in families.values():
        able = [one for one in family if len(family) > 1 and _can_be_slice(one, readers[one.output.tensor])]
        if len(able) > 1:
            replacements |= {one: [] for one in able} | {able[0]: _merged(able)}
    return _with_weights_in_time(rewritten(graph, replacements))


def _with_weights_in_time(graph: Graph) -> Graph:
    """Moves what computes a later sibling's weights up to where they are now read."""
    writers, placed = writers_of(graph), dict[Operation, None]()

    def place(operation: Operation) -> None:
        if operation not in placed:
            for writer in (one for tensor in operation.inputs if tensor in graph.static for one in writers[tensor]):
                place(writer)
            placed[operation] = None

    for operation in graph.operations:
        place(operation)
    return replace(graph, operations=tuple(placed))


def _can_be_slice(convolution: Convolution, readers: Sequence[Operation | None]) -> bool:
    """A residual must be as wide as its sum, and a part of a concatenation is better written in its place there."""
    y, filters = convolution.output, convolution.problem.out_channels
    is_added = any(isinstance(one, Convolution) and one.residual == y for one in readers)
    if is_added or any(isinstance(one, Map) and one.value == y and one.output.tensor.size > y.size for one in readers):
        return False
    wider = new_operand(replace(convolution.problem, out_channels=2 * filters), "output")
    return is_aligned(filters, y.dtype) and can_lie_in(y, wider.sliced(1, range(filters)), readers)


def _merged(siblings: Sequence[Convolution]) -> list[Operation]:
    filters, steps = [one.problem.out_channels for one in siblings], list[Operation]()
    problem = replace(siblings[0].problem, out_channels=sum(filters))
    weights = concatenated([one.weights for one in siblings], FILTERS, problem.dtype, steps)
    bias = concatenated([one.bias for one in siblings], 0, problem.dtype, steps)
    y, origins = new_operand(problem, "output"), origins_of(*siblings)
    steps.append(replace(siblings[0], problem=problem, output=y, weights=weights, bias=bias, origins=origins))
    parts = zip(siblings, y.split(1, filters), strict=True)
    return [*steps, *(Map(output=one.output, value=part, origins=()) for one, part in parts)]
