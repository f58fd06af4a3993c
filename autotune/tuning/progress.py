"""How far a run has come."""

from collections import Counter
from dataclasses import dataclass, field

from autotune.plans.outcome import Status

#: Progress is reported at least this often during a search.
POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Progress:
    #: From 0 to 1.
    done: float
    #: How the trials so far have ended.
    statuses: Counter[Status] = field(default_factory=Counter)
    #: The name of the layer whose trial ended last, and that layer's best time so far.
    layer: str | None = None
    best_us: float | None = None

    @property
    def trials(self) -> int:
        return self.statuses.total()

    @property
    def setbacks(self) -> list[str]:
        """How many trials did not pass, for each way of ending."""
        return [f"{count} {status.replace('_', ' ')}" for status, count in self.statuses.items() if status != Status.OK]
