"""The figures that a report derives from the trials."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from autotune.common.wording import settings
from autotune.problems.convolution import Problem
from autotune.report.histories import History
from autotune.store import Winner

#: An algorithm's parameters are judged only from this many distinct configurations up.
MIN_CONFIGS = 8


@dataclass(frozen=True)
class Effect:
    parameter: str
    #: The share of the variance in log time that its value explains, from 0 to 1.
    share: float
    #: The value whose trials were the fastest on average.
    best: object


def intensity(problem: Problem) -> float:
    """Operations for each byte that must move."""
    return problem.flops / least_bytes(problem)


def least_bytes(problem: Problem) -> int:
    """The bytes that must move at least once. A stride wider than the kernel skips some input."""
    read = min(problem.elements["input"], problem.pixels * problem.taps * problem.in_channels)
    others = problem.bytes - problem.operands["input"].bytes
    return others + problem.operands["input"].bytes * read // problem.elements["input"]


def best_so_far(history: History) -> list[float]:
    """The least time of any Plan that counts, after each trial. It is infinite until there is one."""
    times = {entry.measurement.id: entry.time_us for entry in history.ranked}
    return list(itertools.accumulate((times.get(trial.id, math.inf) for trial in history.counted), min))


def workspace_front(entries: Iterable[Winner]) -> list[tuple[int, float]]:
    """Each workspace at which a faster Plan becomes possible, and that Plan's time."""
    front: list[tuple[int, float]] = []
    for size, time_us in sorted((entry.measurement.workspace_bytes, entry.time_us) for entry in entries):
        if not front or time_us < front[-1][1]:
            front.append((size, time_us))
    return front


def total_front(histories: Sequence[History]) -> list[tuple[int, float]]:
    """The time of all layers together, from the least limit on workspace that each of them can meet."""
    fronts = [(history.layer.count, workspace_front(history.ranked)) for history in histories]
    least = max((front[0][0] for _, front in fronts), default=0)
    return [
        (limit, sum(count * min(time_us for size, time_us in front if size <= limit) for count, front in fronts))
        for limit in sorted({size for _, front in fronts for size, _ in front if size >= least})
    ]


def effects(histories: Iterable[History]) -> dict[str, list[Effect]]:
    """Each algorithm's parameters, those with the strongest effect first.

    A trial counts by how far its log time lies from the mean of its algorithm on its layer, so layers pool.
    """
    pooled: dict[str, list[tuple[Winner, float]]] = defaultdict(list)
    for history in histories:
        for name in {entry.measurement.algorithm for entry in history.ranked}:
            entries = [entry for entry in history.ranked if entry.measurement.algorithm == name]
            if len(entries) > 1:
                mean = statistics.fmean(math.log(entry.time_us) for entry in entries)
                pooled[name] += [(entry, math.log(entry.time_us) - mean) for entry in entries]
    found = {}
    for name, samples in sorted(pooled.items(), key=lambda item: (-len(item[1]), item[0])):
        if len({settings(entry.measurement.config) for entry, _ in samples}) >= MIN_CONFIGS:
            parameters = dict.fromkeys(key for entry, _ in samples for key in entry.measurement.config)
            found[name] = sorted((_effect(key, samples) for key in parameters), key=lambda effect: -effect.share)
    return found


def _effect(parameter: str, samples: Sequence[tuple[Winner, float]]) -> Effect:
    """The adjusted R² of a one-way analysis of variance, which does not reward a parameter for having many values."""
    groups = defaultdict(list)
    for entry, residual in samples:
        groups[str(entry.measurement.config.get(parameter)).lower()].append(residual)
    means = {value: statistics.fmean(group) for value, group in groups.items()}
    within = sum((residual - means[value]) ** 2 for value, group in groups.items() for residual in group)
    total, freedom = statistics.variance(residual for _, residual in samples), len(samples) - len(groups)
    share = max(0.0, 1 - within / freedom / total) if total and freedom else 0.0
    return Effect(parameter, share, min(means, key=means.__getitem__))
