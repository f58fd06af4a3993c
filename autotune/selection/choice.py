"""A configuration chosen for a problem, and how it is reported."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from autotune.algorithms import Algorithm
from autotune.plans.plan import Plan
from autotune.problems.epilogue import PLAIN, Epilogue
from autotune.selection.fitting import Candidate
from autotune.store import Winner

Source = Literal["tuned", "shipped", "nearest", "default"]


class Guess(NamedTuple):
    """A candidate that was not measured for its problem."""

    candidate: Candidate
    source: Source
    reason: str

    @classmethod
    def default(cls, start: Candidate) -> Self:
        return cls(start, "default", f"the default for {start.algorithm.facts.profile} devices")


@dataclass(frozen=True, kw_only=True)
class Choice:
    algorithm: Algorithm
    plan: Plan
    source: Source
    reason: str
    #: What `plan` was made for.
    epilogue: Epilogue = PLAIN
    dynamic_shape: bool = False
    #: Its error, if it was checked for this very problem, device and driver.
    checked_error: float | None = None
    #: Its measurement for this problem on this device model.
    winner: Winner | None = None
    #: Whether the Plan has changed since `winner` was measured. Its times are then old, and its error says nothing.
    outdated: bool = False
    trials: int | None = None

    def with_epilogue(self, epilogue: Epilogue) -> "Choice":
        """The same configuration. Its Plan is another, so that has yet to be checked."""
        if epilogue == self.epilogue:
            return self
        plan = self.algorithm.plan(epilogue=epilogue, dynamic_shape=self.dynamic_shape)
        return replace(self, plan=plan, epilogue=epilogue, checked_error=None)

    def report(self, name: str | None) -> dict[str, Any]:
        """The fields of `best --json`."""
        problem, facts = self.algorithm.problem, self.algorithm.facts
        measured = self.winner.measurement if self.winner else None
        return {
            "name": name or str(problem),
            "shape": problem.shape(),
            "precision": problem.precision,
            "layout": problem.layout,
            "sparsity": problem.sparsity,
            "device": facts.name,
            "driver": facts.driver,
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
