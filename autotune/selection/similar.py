"""Finds the tuned problems that are most like one that was not tuned."""

import bisect
import dataclasses
import heapq
import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.selection.fitting import Fitter
from autotune.selection.similarity import coordinates, device_distance, problem_distance
from autotune.selection.snapshot import Snapshot
from autotune.store import Store, Winner

#: How many similar problems are looked at.
CONSIDERED = 8


class Similar(NamedTuple):
    distance: float
    problem: Problem
    device: Facts
    #: The fastest first, whatever their workspace and error: the limits apply after fitting.
    winners: list[Winner]

    def origin(self, fitter: Fitter, algorithm: str) -> str:
        """The `reason` of a choice that was fitted from its winner of that algorithm."""
        problem, facts, other, device = fitter.problem.plain, fitter.facts, self.problem.plain, self.device
        if other != problem and dataclasses.replace(other, precision=problem.precision) == problem:
            return f"from a similar problem (this layer in {other.precision}) on {device.name}"
        if other != problem:
            return f"from a similar problem ({other}) on {device.name}"
        if device.name != facts.name:
            return f"from this problem on {device.name}"
        if device.driver != facts.driver:
            return f"tuned with driver {device.driver}, not this one"
        unlimited = dataclasses.replace(fitter, limits=Limits())
        trials = (winner.measurement for winner in self.winners if winner.measurement.algorithm == algorithm)
        if any(unlimited.instantiate(trial.algorithm, trial.config, measured=True) for trial in trials):
            return "tuned with other limits"
        return "fitted from a winner of this problem that is no longer valid"


def similar_problems(
    problem: Problem,
    facts: Facts,
    stores: Sequence[Store],
    in_order: Callable[[Sequence[Winner]], list[Winner]],
    *,
    between_kinds: float = math.inf,
) -> list[Similar]:
    """The nearest first. `between_kinds` is as for `problem_distance`."""
    nearest = (
        (distance, snapshot, other, device)
        for snapshot in map(Snapshot.of, stores)
        for distance, other, device in _nearest(problem, facts, snapshot, between_kinds)
    )
    return [
        Similar(distance, other, device, winners)
        for distance, snapshot, other, device in heapq.nsmallest(CONSIDERED, nearest, key=itemgetter(0))
        if math.isfinite(distance) and (winners := in_order(snapshot.winners(other, device)))
    ]


def _nearest(
    problem: Problem, facts: Facts, snapshot: Snapshot, between_kinds: float
) -> list[tuple[float, Problem, Facts]]:
    """Goes through the problems by a lower bound of their distance, until no further one can be among the nearest."""
    if not snapshot.tuned:
        return []
    bounds = np.abs(snapshot.coordinates - coordinates(problem)).sum(axis=1).tolist()
    found: list[tuple[float, int]] = []
    for number in sorted(range(len(bounds)), key=bounds.__getitem__):
        if len(found) >= CONSIDERED and bounds[number] > found[CONSIDERED - 1][0]:
            break
        other, device = snapshot.tuned[number]
        distance = problem_distance(problem, other, between_kinds=between_kinds) + device_distance(facts, device)
        bisect.insort(found, (distance, number))
    return [(distance, *snapshot.tuned[number]) for distance, number in found[:CONSIDERED]]
