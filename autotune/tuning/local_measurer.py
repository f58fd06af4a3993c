"""The worker processes of a tuning run: many that build, and one that measures."""

import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from autotune.devices import Device
from autotune.plans.outcome import Failure, Outcome
from autotune.plans.plan import Plan
from autotune.problems.tunable import Tunable
from autotune.runners.base import Timeouts
from autotune.runners.workers.builders import Builders, builder_count
from autotune.store import Ceilings
from autotune.tuning.benchmarker import Benchmarker
from autotune.tuning.measurer import RoundTimes


class LocalMeasurer:
    """The `Measurer` of an attached device. Leaving its `with` block ends every worker. Runs in a row may share one.

    `sharers` is the number of measurers that build on this machine's cores.
    """

    def __init__(self, device: Device, timeouts: Timeouts, *, sharers: int = 1) -> None:
        assert device.index is not None
        # A phone builds nothing ahead: that would heat it, and take memory bandwidth from the kernel being timed.
        self.builders = Builders(device.index, 0 if device.remote else builder_count(device.facts, sharers), timeouts)
        self.unit, self.overlaps = device.instance_id, device.remote or device.facts.own.profile != "cpu"
        self.capacity = 2 * self.builders.count + 2 * self.overlaps
        self._benchmarker = Benchmarker(device, timeouts)
        # Every measurement goes through this one thread, so the device does one thing at a time.
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(self._benchmarker.start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._benchmarker.close()
        self.builders.close()
        self._thread.shutdown()

    def build(self, plan: Plan) -> list[Future[Failure | None]]:
        return self.builders.submit(plan)

    def cancel_builds(self, keep: Sequence[Plan]) -> None:
        self.builders.cancel_waiting(keep)

    def measure(self, problem: Tunable, plan: Plan, cutoff_us: float, deadline: float = math.inf) -> Future[Outcome]:
        builds = self.builders.submit(plan)

        def outcome() -> Outcome:
            failure = next(filter(None, (build.result() for build in builds)), None)
            return failure.outcome if failure else self._benchmarker.measure(problem, plan, cutoff_us, deadline)

        return self._thread.submit(outcome)

    def hold_round(self, problem: Tunable, plans: Sequence[Plan], deadline: float = math.inf) -> RoundTimes:
        return self._thread.submit(self._benchmarker.hold_round, problem, plans, deadline).result()

    def ceilings(self) -> Ceilings | None:
        return self._thread.submit(self._benchmarker.ceilings).result()

    def forget(self, problem: Tunable) -> None:
        self._thread.submit(self._benchmarker.forget, problem).result()
