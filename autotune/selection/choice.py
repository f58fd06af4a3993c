"""A configuration chosen for a problem, and how it is reported."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from autotune.plans.facts import Facts
from autotune.problems.tunable import Tunable
from autotune.selection.fitting import Candidate
from autotune.selection.stored import StoredCandidate
from autotune.store import Winner

Source = Literal["tuned", "shipped", "nearest", "default"]


def subject(name: str, problem: Tunable, facts: Facts) -> dict[str, Any]:
    """The fields that say which layer and device a result is about, in every command's JSON."""
    return {"name": name, **problem.identity(), "device": facts.name, "driver": facts.driver}


class Guess(NamedTuple):
    """A candidate that was not measured for its problem."""

    candidate: Candidate
    source: Source
    reason: str

    @classmethod
    def default(cls, start: Candidate) -> Self:
        return cls(start, "default", f"the default for {start.algorithm.facts.profile} devices")


class Pick(NamedTuple):
    """What is needed to make a choice again, as plain data."""

    algorithm: str
    config: dict[str, int]
    source: Source
    reason: str


@dataclass(frozen=True)
class Choice(Candidate):
    source: Source
    reason: str
    dynamic_shape: bool = False
    #: Its error, if it was checked for this very problem, device and driver.
    checked_error: float | None = None
    #: The result that it is, if it was measured on this device model.
    stored: StoredCandidate | None = None
    trials: int | None = None

    @property
    def pick(self) -> Pick:
        return Pick(self.algorithm.name, self.algorithm.config, self.source, self.reason)

    @property
    def winner(self) -> Winner | None:
        return self.stored.winner if self.stored else None

    @property
    def outdated(self) -> bool:
        """Whether the Plan has changed since it was measured. Its times are then old, and its error says nothing."""
        return self.stored is not None and self.stored.outdated

    def report(self, name: str | None) -> dict[str, Any]:
        """The fields of `best --json`."""
        problem, facts = self.algorithm.problem, self.algorithm.facts
        measured = self.winner.measurement if self.winner else None
        return {
            **subject(name or str(problem), problem, facts),
            "algorithm": self.algorithm.name,
            "config": self.algorithm.config,
            "source": self.source,
            "reason": self.reason,
            "verified": self.checked_error is not None,
            "time_us": self.winner.time_us if self.winner else None,
            "prepare_us": measured.prepare_us if measured else None,
            "outdated": self.outdated,
            "error": measured.error if measured and not self.outdated else self.checked_error,
            "workspace_bytes": self.plan.workspace_bytes,
            "trials": self.trials,
        }
