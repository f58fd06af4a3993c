"""How a trial ended."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    #: The device refused to launch it.
    INVALID = "invalid"
    BUILD_FAILED = "build_failed"
    WRONG = "wrong"
    #: It computes the right thing, but its roundings take it past the error budget.
    INEXACT = "inexact"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    #: A signal or a lack of memory cut it short. That says nothing about the candidate, which is tried again.
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str = ""
    time_us: float | None = None
    prepare_us: float | None = None
    error: float | None = None


class Failure(Exception):
    """Raised by a runner when a Plan did not build or run."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, reason

    def __str__(self) -> str:
        return f"{self.status.replace('_', ' ')}: {self.reason}"

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.status, self.reason)
