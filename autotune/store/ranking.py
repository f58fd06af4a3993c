"""Ranks the results of one problem on one device. The order in which they were stored does not matter.

Old times and current ones rank alike, so an edit by itself changes no choice. A configuration's time is replaced when
it is measured again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from autotune.plans.outcome import Status
from autotune.store import identity
from autotune.store.identity import Generation
from autotune.store.records import Measurement, Round, Winner

#: The best of many single timings is partly luck, so a time that no final round has confirmed is multiplied by this.
UNCONFIRMED_PENALTY = 1.1
#: How many of an algorithm's next best results may stand in for a winner that fails. Each costs a build and a check.
RUNNERS_UP = 3


class Ranking:
    def __init__(self, trials: Sequence[Measurement], rounds: Iterable[Round]) -> None:
        self._rounds = sorted(rounds, key=lambda held: (held.created_ns, held.id))
        self.generations = identity.generations(trials)
        self._replacements = identity.replacements(trials)
        #: The generations in which a result has been replaced, and when that first happened.
        self.superseded: dict[Generation, int] = {}
        for old, new in self._replacements.items():
            generation = self.generations[old]
            self.superseded[generation] = min(new.created_ns, self.superseded.get(generation, new.created_ns))
        #: The latest trial of each Plan that passed, in no order.
        self.entries = self._timed(identity.latest_by_plan(trials).values())

    @cached_property
    def fronts(self) -> list[Winner]:
        """Each generation's Pareto front and the finalists of the latest round, even those that were replaced.

        A replaced result keeps its place on the front. Otherwise a trial that lost to it would take that place, with
        an old time, whenever a winner was measured again.
        """
        return _fronts(self.entries, self._rounds, lambda trial: self.generations[trial.id])

    @property
    def winners(self) -> list[Winner]:
        """What the library chooses among, the fastest first."""
        return [entry for entry in self.fronts if entry.measurement.id not in self._replacements]

    @property
    def runners_up(self) -> list[Winner]:
        """The few results behind each generation's fastest, whether or not they are winners too."""
        ranked = defaultdict(list)
        for entry in in_order(self.entries):
            ranked[self.generations[entry.measurement.id]].append(entry)
        close = (entry for entries in ranked.values() for entry in entries[1 : 1 + RUNNERS_UP])
        return [entry for entry in close if entry.measurement.id not in self._replacements]

    @property
    def results(self) -> list[Winner]:
        """The winners and all other correct results, the fastest first, but for the losers of superseded code."""
        others = [entry for entry in self.entries if self.generations[entry.measurement.id] not in self.superseded]
        return _distinct(others + self.winners) if self.superseded else in_order(others)

    def _timed(self, trials: Iterable[Measurement]) -> list[Winner]:
        """Applies the final rounds, oldest first. A round replaces the times of its finalists.

        If the card has slowed down, the old time of a result that was too slow for the round could now beat them.
        So such a result is ranked just behind the round's fastest at best.
        """
        ranked = {trial.id: unconfirmed(trial) for trial in trials if trial.status == Status.OK}
        for held in self._rounds:
            if not (times := {key: time for key, time in held.times.items() if key in ranked}):
                continue
            best_before = min(ranked[key].ranking_us for key in times)
            just_behind = math.nextafter(min(times.values()), math.inf)
            for key, entry in ranked.items():
                until_ns = self.superseded.get(self.generations[key], math.inf)
                if key in times:
                    ranked[key] = Winner(entry.measurement, times[key], times[key])
                elif entry.ranking_us >= best_before and entry.measurement.created_ns <= held.created_ns < until_ns:
                    ranked[key] = Winner(entry.measurement, entry.time_us, max(entry.ranking_us, just_behind))
        return list(ranked.values())


def unconfirmed(measurement: Measurement) -> Winner:
    assert measurement.time_us is not None
    return Winner(measurement, measurement.time_us, measurement.time_us * UNCONFIRMED_PENALTY)


def extended(winners: Sequence[Winner], new: Iterable[Measurement], rounds: Sequence[Round]) -> list[Winner]:
    """The winners after some trials of new configurations, without reading the losers."""
    entries = [*winners, *(unconfirmed(trial) for trial in new if trial.status == Status.OK)]
    return _fronts(entries, rounds, lambda trial: (trial.algorithm, trial.revision))


def pareto_front(entries: Sequence[Winner]) -> list[Winner]:
    """The fastest results under each limit on workspace, error or portability, with or without preparing."""
    return _distinct(_front(entries, lambda e: e.ranking_us) + _front(entries, lambda e: e.ranking_with_preparing_us))


def in_order(entries: Iterable[Winner]) -> list[Winner]:
    return sorted(entries, key=lambda entry: (entry.ranking_us, entry.time_us, entry.measurement.id))


def _fronts(entries: Sequence[Winner], rounds: Sequence[Round], group: Callable[[Measurement], object]) -> list[Winner]:
    finalists = max(rounds, key=lambda held: (held.created_ns, held.id)).times if rounds else {}
    groups = defaultdict(list)
    for entry in entries:
        groups[group(entry.measurement)].append(entry)
    kept = [entry for entry in entries if entry.measurement.id in finalists]
    return _distinct(kept + [entry for members in groups.values() for entry in pareto_front(members)])


def _front(entries: Sequence[Winner], time_of: Callable[[Winner], float]) -> list[Winner]:
    front: list[Winner] = []
    for entry in sorted(entries, key=lambda e: (time_of(e), e.time_us, e.measurement.id)):
        if not any(_costs_no_more(faster.measurement, entry.measurement) for faster in front):
            front.append(entry)
    return front


def _costs_no_more(first: Measurement, second: Measurement) -> bool:
    return (
        first.workspace_bytes <= second.workspace_bytes
        and (first.error or 0) <= (second.error or 0)
        and first.portable >= second.portable
    )


def _distinct(entries: list[Winner]) -> list[Winner]:
    return in_order({entry.measurement.id: entry for entry in entries}.values())
