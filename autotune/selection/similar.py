"""Finds the tuned problems that are most like one that was not tuned."""

import bisect
import dataclasses
import heapq
import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from autotune.plans.facts import Facts
from autotune.problems.epilogue import PLAIN
from autotune.problems.limits import Limits
from autotune.problems.tunable import Tunable
from autotune.selection.fitting import Fitter
from autotune.selection.similarity import (
    EPILOGUE_DISTANCE,
    coordinates,
    problem_distance,
    share_kernels,
)
from autotune.selection.snapshot import Snapshot
from autotune.store import Winner

if TYPE_CHECKING:
    from autotune.store import Store

#: How many similar problems are looked at.
CONSIDERED = 8
#: Without matrix units, a layer in FP32 is this far from itself in a shorter format.
FP32_DISTANCE = 0.5


class Similar(NamedTuple):
    distance: float
    problem: Tunable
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
    problem: Tunable,
    facts: Facts,
    stores: Sequence["Store"],
    in_order: Callable[[Sequence[Winner]], list[Winner]],
    *,
    between_kinds: float = math.inf,
) -> list[Similar]:
    """The tuned problems that are most like `problem`, the nearest first by `problem_distance`.

    A layer's variants count as one, so they crowd out no other layer. The problem's own epilogue and the plain one
    speak for it, or else any other.
    """
    nearest = (
        (distance, snapshot, plain, device)
        for snapshot in map(Snapshot.of, stores)
        for distance, plain, device in _nearest(problem.plain, facts, snapshot, between_kinds)
    )
    found = []
    for distance, snapshot, plain, device in heapq.nsmallest(CONSIDERED, nearest, key=itemgetter(0)):
        variants = snapshot.variants[plain][device]
        for other in [one for one in variants if one.epilogue in (problem.epilogue, PLAIN)] or variants[:1]:
            if math.isfinite(distance) and (winners := in_order(snapshot.winners(other, device))):
                further = EPILOGUE_DISTANCE * (other.epilogue != problem.epilogue)
                found.append(Similar(distance + further, other, device, winners))
    return sorted(found, key=itemgetter(0))


def without_matrix_units(problem: Tunable, near: Callable[[Tunable], list[Similar]]) -> list[Similar]:
    """The similar problems where all floats are multiplied as FP32, so that its winners serve the shorter formats too.

    Those formats' own problems count only if no matrix unit won them.
    """
    if problem.precision not in ("tf32", "fp16", "bf16"):
        return near(problem)
    own = [one for one in near(problem) if share_kernels(one.problem, problem) and one.winners[0].measurement.portable]
    wide = [one for one in near(dataclasses.replace(problem, precision="fp32")) if one.problem.precision == "fp32"]
    return sorted([*own, *(one._replace(distance=one.distance + FP32_DISTANCE) for one in wide)], key=itemgetter(0))


def _nearest(
    problem: Tunable, facts: Facts, snapshot: Snapshot, between_kinds: float
) -> list[tuple[float, Tunable, Facts]]:
    """Goes through the problems by a lower bound of their distance, until no further one can be among the nearest."""
    tuned, points = snapshot.within_reach(facts)
    if not tuned:
        return []
    bounds = np.abs(points - coordinates(problem)).sum(axis=1).tolist()
    found: list[tuple[float, int]] = []
    for number in sorted(range(len(bounds)), key=bounds.__getitem__):
        if len(found) >= CONSIDERED and bounds[number] > found[CONSIDERED - 1][0]:
            break
        other, _, between_devices = tuned[number]
        distance = problem_distance(problem, other, between_kinds=between_kinds) + between_devices
        bisect.insort(found, (distance, number))
    return [(distance, *tuned[number][:2]) for distance, number in found[:CONSIDERED]]
