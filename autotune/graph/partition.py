"""Finds the parts of a network that we run, whichever reader it comes from. The rest stays with its framework."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def regions_of(
    nodes: Iterable[Node],
    inputs: Callable[[Node], Iterable[Node]],
    is_ours: Callable[[Node], bool],
    is_worth_it: Callable[[Node], bool],
) -> list[list[Node]]:
    """Groups our nodes into regions, each of which can run as a whole where its last node stands.

    A region goes on until another node needs one of its results. It keeps only the connected parts that have a node
    which `is_worth_it`, since a few cheap operations would not pay for a launch and its copies.
    """
    runs: list[dict[Node, None]] = [{}]
    for node in nodes:
        if is_ours(node):
            runs[-1][node] = None
        elif any(source in runs[-1] for source in inputs(node)):
            runs.append({})
    return [region for run in runs if (region := _connected(run, inputs, filter(is_worth_it, run)))]


def _connected(run: dict[Node, None], inputs: Callable[[Node], Iterable[Node]], seeds: Iterable[Node]) -> list[Node]:
    neighbours: dict[Node, list[Node]] = {node: [] for node in run}
    for node in run:
        for source in filter(run.__contains__, inputs(node)):
            neighbours[node].append(source)
            neighbours[source].append(node)
    reached, waiting = set[Node](), list(seeds)
    while waiting:
        if (node := waiting.pop()) not in reached:
            reached.add(node)
            waiting += neighbours[node]
    return [node for node in run if node in reached]
