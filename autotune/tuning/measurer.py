"""What a tuner needs from a physical device, wherever that is."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from autotune.devices import Device
from autotune.plans.outcome import Failure, Outcome
from autotune.plans.plan import Plan
from autotune.problems.tunable import Tunable
from autotune.runners.base import Timeouts
from autotune.store import Ceilings

#: The finalists' times, or else the index of the one that failed, and how.
RoundTimes = list[float] | tuple[int, Failure]


class Measurer(Protocol):
    """A device that builds many Plans at once, and measures one at a time. After a `DeviceError` it is of no use."""

    #: See `Device.instance_id`.
    unit: str
    #: Whether it can build and measure at once. On a CPU, the one would disturb the other.
    overlaps: bool
    #: How many trials keep it busy.
    capacity: int

    def build(self, plan: Plan) -> Sequence[Future[Any]]:
        """Builds ahead. A failure shows when the Plan is measured."""

    def cancel_builds(self, keep: Sequence[Plan]) -> None:
        """Drops the builds that have not started, but for those of some Plans."""

    def measure(self, problem: Tunable, plan: Plan, cutoff_us: float, deadline: float = math.inf) -> Future[Outcome]:
        """Starts `Benchmarker.measure`. The next three methods also stand for those of `Benchmarker`."""

    def hold_round(self, problem: Tunable, plans: Sequence[Plan], deadline: float = math.inf) -> RoundTimes: ...

    def ceilings(self) -> Ceilings | None: ...

    def forget(self, problem: Tunable) -> None: ...

    def close(self) -> None:
        """May be called from another thread, whose call then ends."""


@dataclass(frozen=True)
class Member:
    """A physical device that a run may use."""

    device: Device
    open: Callable[[Timeouts], Measurer]
