"""Remembers what the selection has read from a database, since a network's layers all ask it much the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from autotune.common.paths import Location
from autotune.plans.facts import Facts
from autotune.problems.tunable import Tunable
from autotune.selection.similarity import coordinates
from autotune.store import Store, Winner, stamp


@dataclass(frozen=True)
class Snapshot:
    """A database between two writes."""

    location: Location
    version: tuple[int, ...]
    store: Store = field(compare=False)
    _winners: dict[tuple[Tunable, Facts], Sequence[Winner]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, store: Store) -> "Snapshot":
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

    @cached_property
    def tuned(self) -> Sequence[tuple[Tunable, Facts]]:
        """Each plain problem and device that has a winner for some variant."""
        return [(problem, facts) for problem, devices in self.variants.items() for facts in devices]

    @cached_property
    def coordinates(self) -> NDArray[np.float64]:
        """A row for each problem in `tuned`."""
        return np.array([coordinates(problem) for problem, _ in self.tuned])

    def winners(self, problem: Tunable, facts: Facts) -> Sequence[Winner]:
        if (problem, facts) not in self._winners:
            self._winners[problem, facts] = self.store.winners(problem, facts)
        return self._winners[problem, facts]


@lru_cache(maxsize=4)
def _first_seen(snapshot: Snapshot) -> Snapshot:
    """The first snapshot that was equal to this one, and so already holds what was read."""
    return snapshot
