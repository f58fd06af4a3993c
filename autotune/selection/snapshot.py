"""Remembers what the selection has read from a database, since a network's layers all ask it much the same."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from autotune.common.paths import Location
from autotune.plans.facts import Facts
from autotune.problems.tunable import Tunable
from autotune.selection.similarity import coordinates, device_distance
from autotune.store import Winner, stamp

if TYPE_CHECKING:
    from autotune.store import Store

Reach = tuple[Sequence[tuple[Tunable, Facts, float]], NDArray[np.float64]]


@dataclass(frozen=True)
class Snapshot:
    """A database between two writes."""

    location: Location
    version: tuple[int, ...]
    store: "Store" = field(compare=False)
    _winners: dict[tuple[Tunable, Facts], Sequence[Winner]] = field(default_factory=dict, compare=False)
    _across_drivers: dict[tuple[Tunable, Facts], Sequence[Winner]] = field(default_factory=dict, compare=False)
    _failed: dict[tuple[Tunable, Facts, str], bool] = field(default_factory=dict, compare=False)
    _within_reach: dict[Facts, Reach] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, store: "Store") -> "Snapshot":
        location = store.database.location
        return _first_seen(cls(location, stamp(location), store))

    @cached_property
    def searched(self) -> frozenset[Tunable]:
        return frozenset(problem for problem, _ in self.store.searched())

    @cached_property
    def variants(self) -> Mapping[Tunable, Mapping[Facts, Sequence[Tunable]]]:
        """The problems that have a winner, by their plain problem and their device."""
        found: dict[Tunable, dict[Facts, list[Tunable]]] = {}
        for problem, facts in self.store.tuned():
            found.setdefault(problem.plain, {}).setdefault(facts, []).append(problem)
        return found

    def within_reach(self, facts: Facts) -> Reach:
        """Each plain problem and device whose winners may serve on this one, with the devices' distance.

        Also the problems' `coordinates`, a row for each.
        """
        if facts not in self._within_reach:
            pairs = ((problem, device) for problem, devices in self.variants.items() for device in devices)
            found = [(*pair, far) for pair in pairs if math.isfinite(far := device_distance(facts, pair[1]))]
            self._within_reach[facts] = found, np.array([coordinates(problem) for problem, _, _ in found])
        return self._within_reach[facts]

    def winners(self, problem: Tunable, facts: Facts) -> Sequence[Winner]:
        if (problem, facts) not in self._winners:
            self._winners[problem, facts] = self.store.winners(problem, facts)
        return self._winners[problem, facts]

    def winners_across_drivers(self, problem: Tunable, facts: Facts) -> Sequence[Winner]:
        if (problem, facts) not in self._across_drivers:
            self._across_drivers[problem, facts] = self.store.across_drivers(problem, facts, attrgetter("winners"))
        return self._across_drivers[problem, facts]

    def has_failed(self, problem: Tunable, facts: Facts, digest: str) -> bool:
        if (key := (problem, facts, digest)) not in self._failed:
            self._failed[key] = self.store.has_failed(*key)
        return self._failed[key]


@lru_cache(maxsize=4)
def _first_seen(snapshot: Snapshot) -> Snapshot:
    """The first snapshot that was equal to this one, and so already holds what was read."""
    return snapshot
