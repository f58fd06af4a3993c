"""Finds the parts of a network that we run, whichever reader it comes from. The rest stays with its framework."""

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

Node = TypeVar("Node", bound=Hashable)

#: About what the host takes to launch one of the framework's layers, and to resume a region after one.
LAYER_US, REGION_US = 30, 40


@dataclass(frozen=True)
class Part(Generic[Node]):
    """The nodes of a region, in their order. It can run as a whole where its last member stands."""

    members: list[Node]
    #: The members, and the floating nodes that they need.
    nodes: list[Node]
    inputs: list[Node]
    outputs: list[Node]


def partition(
    nodes: Sequence[Node],
    sources: Callable[[Node, bool], Iterable[Node]],
    *,
    ours: Container[Node],
    floating: Container[Node],
    is_worth_it: Callable[[Node], bool],
) -> list[Part[Node]]:
    """Groups our nodes into regions. `sources` gives what a node reads, if we run it and if we do not.

    A floating node, such as a view, belongs to nobody and is computed wherever it is needed. A region goes on until
    another node needs one of its results. It keeps only the connected parts that have a node which `is_worth_it`,
    since a few cheap operations would not pay for a launch and its copies.
    """
    fixed = [node for node in nodes if node not in floating]

    def reached(node: Node) -> set[Node]:
        return _closure(sources(node, node in ours), lambda one: sources(one, node in ours) if one in floating else ())

    reads = {node: reached(node) for node in fixed}
    runs: list[dict[Node, None]] = [{}]
    for node in fixed:
        if node in ours:
            runs[-1][node] = None
        elif not reads[node].isdisjoint(runs[-1]):
            runs.append({})

    parts = []
    for run in runs:
        neighbours = {node: reads[node] & run.keys() for node in run}
        for node in run:
            for source in reads[node] & run.keys():
                neighbours[source].add(node)
        if inside := _closure(filter(is_worth_it, run), neighbours.__getitem__):
            read = {source for node in inside for source in reads[node]}
            needed = {source for node in fixed if node not in inside for source in reads[node]}
            members = [node for node in run if node in inside]
            own = [node for node in nodes if node in inside or (node in read and node in floating)]
            inputs = [node for node in fixed if node in read and node not in inside]
            parts.append(Part(members, own, inputs, [node for node in members if node in needed]))
    return parts


def _closure(starts: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    reached, waiting = set[Node](), list(starts)
    while waiting:
        if (node := waiting.pop()) not in reached:
            reached.add(node)
            waiting += following(node)
    return reached


class Times(NamedTuple):
    """A layer's time on the device with our kernel, and a function that gives its time with the framework's."""

    ours_us: float
    theirs_us: Callable[[], float]


def left_to_framework(layers: Sequence[Times]) -> list[bool]:
    """Which of the layers in a row to leave, so that all together take the least time.

    The framework is slow to load its kernels. So each is assumed to take no time, and is timed only if it then wins.
    """
    theirs_us: dict[int, float] = {}
    while True:
        left = _fastest((times.ours_us, theirs_us.get(number, 0)) for number, times in enumerate(layers))
        if not (assumed := [number for number, is_left in enumerate(left) if is_left and number not in theirs_us]):
            return left
        theirs_us |= {number: layers[number].theirs_us() for number in assumed}


def _fastest(layers: Iterable[tuple[float, float]]) -> list[bool]:
    """`left_to_framework` for given pairs of our time and theirs. This is Viterbi's algorithm."""
    ours: tuple[float, list[bool]] = 0.0, []
    theirs = ours
    for ours_us, theirs_us in layers:
        (first, before_ours), (second, before_theirs) = min(ours, (theirs[0] + REGION_US, theirs[1])), min(ours, theirs)
        ours = first + ours_us, [*before_ours, False]
        theirs = second + max(theirs_us, LAYER_US), [*before_theirs, True]
    return min(ours, theirs)[1]
