"""Checks and times Plans, one at a time, in a worker that can be killed."""

import dataclasses
import math
import statistics
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from autotune.checking.ceilings import measure_ceilings
from autotune.checking.checker import Overrun, ReferenceChecker
from autotune.common.errors import DeviceError
from autotune.devices import Device
from autotune.plans.outcome import Failure, Outcome, Status
from autotune.plans.plan import Plan
from autotune.problems.tunable import Tunable
from autotune.runners import control
from autotune.runners.base import Timeouts
from autotune.runners.clocks import choose_clock, repeats_for
from autotune.runners.locks import DeviceLock
from autotune.store import Ceilings
from autotune.tuning.measurer import RoundTimes
from autotune.tuning.throttling import ThrottleMonitor, may_throttle

#: A sample repeats a short Plan until it lasts this long, up to a number of launches.
SAMPLE_US, SAMPLE_LAUNCHES = 300, 18
#: A trial takes fewer samples of a Plan that is slower than this.
SLOW_US = 3000
#: A final round times each finalist this many times.
ROUND_PASSES = 5
#: A candidate may take this many times as long as the plain reference kernel before it counts as hung.
TIMEOUT_FACTOR = 10
#: How often something is timed at most, if the device slows down each time.
THROTTLED_TRIES = 3
#: These failures leave the worker's memory intact, so it need not be restarted.
HARMLESS = Status.WRONG, Status.INEXACT, Status.INVALID, Status.BUILD_FAILED
#: Errors on noise within this factor count as the same.
SAME_ERROR = 1.1


class Benchmarker:
    """Measures Plans on one device. It holds the device's lock meanwhile, so other runs on the same hardware wait."""

    def __init__(self, device: Device, timeouts: Timeouts) -> None:
        self._device, self._facts, self._timeouts = device, device.facts, timeouts
        self._runner = device.worker(timeouts)
        self._calibrated, self._stopped = False, threading.Event()
        self._lock = DeviceLock(device.hardware, self._stopped)
        self._throttle_monitor: ThrottleMonitor | None = None
        self._checkers: dict[Tunable, ReferenceChecker] = {}
        self._structured_errors: dict[tuple[Tunable, str, int], float] = {}

    def start(self) -> None:
        """Opens the device ahead of the first trial."""
        with suppress(Failure):
            self._runner.start()
            with self._lock:
                self._calibrate()

    def measure(self, problem: Tunable, plan: Plan, cutoff_us: float, deadline: float = math.inf) -> Outcome:
        """Checks and times a Plan. One that is slower than `cutoff_us` is checked like any other, but runs only once.

        If the device has slowed down, it is measured again once that has passed, or not at all after `deadline`.
        """
        try:
            with self._lock:
                return self._steady_trial(problem, plan, cutoff_us, deadline)
        except Failure as failure:
            return failure.outcome

    def hold_round(self, problem: Tunable, plans: Sequence[Plan], deadline: float = math.inf) -> RoundTimes:
        """Times the Plans interleaved, so that drift affects all alike. Or says which one failed, and how."""
        try:
            with self._lock:
                for _ in range(THROTTLED_TRIES):
                    held = self._round(problem, plans)
                    if not isinstance(held, list) or self._steady() or not self._recover(deadline):
                        break
        except Failure as failure:
            return 0, failure
        return held

    def ceilings(self) -> Ceilings | None:
        """Measures the device's ceilings. A failure gives None, since only reports need them."""
        try:
            with self._lock:
                self._calibrate()
                flops, bandwidth = measure_ceilings(self._runner, self._facts)
        except Failure:
            self._restart()
            return None
        return Ceilings(flops=flops, bandwidth=bandwidth)

    def forget(self, problem: Tunable) -> None:
        """Frees the problem's tensors."""
        if checker := self._checkers.pop(problem, None):
            try:
                checker.release()
            except Failure:
                self._restart()

    def close(self) -> None:
        self._stopped.set()
        self._runner.close()

    def _steady_trial(self, problem: Tunable, plan: Plan, cutoff_us: float, deadline: float) -> Outcome:
        outcomes = []
        for _ in range(THROTTLED_TRIES):
            outcomes.append(self._trial(problem, plan, cutoff_us))
            if self._steady():
                return outcomes[-1]
            if not self._recover(deadline):
                if math.isfinite(cutoff_us):  # A layer's first result is better than none.
                    raise Failure(Status.INTERRUPTED, "the device had slowed down when the time ran out")
                break
        return min(outcomes, key=lambda outcome: outcome.time_us or math.inf)

    def _trial(self, problem: Tunable, plan: Plan, cutoff_us: float) -> Outcome:
        with self._checker_for_plans(problem, "trial") as checker:
            checker.load("trial", plan)
            prepare_us, time_us = checker.run_poisoned("trial")
            error = checker.check("trial")
            if time_us <= cutoff_us:
                time_us = self._time("trial", plan, time_us, samples=3 if time_us > SLOW_US else 5)
                # A race, or scratch that one call spoils for the next, may show only now.
                prepare_us = min(prepare_us, checker.run_poisoned("trial")[0])
                error = max(error, checker.check("trial"))
            error = max(error, self._structured_error(problem, plan, checker, error))
            return Outcome(Status.OK, time_us=time_us, prepare_us=prepare_us, error=error)

    def _structured_error(self, problem: Tunable, plan: Plan, checker: ReferenceChecker, noise_error: float) -> float:
        """The error on structured data, shared by trials with the same kernels and nearly the same error on noise.

        They then have the same number format, Winograd tile and length of sums, which decide the error on any data.
        """
        key = problem, plan.revision, round(math.log(max(noise_error, 1e-9), SAME_ERROR))
        if key not in self._structured_errors:
            self._structured_errors[key] = checker.check_structured("trial")
        return self._structured_errors[key]

    def _round(self, problem: Tunable, plans: Sequence[Plan]) -> RoundTimes:
        names = [f"finalist{number}" for number in range(len(plans))]
        times: list[list[float]] = [[] for _ in plans]
        current = 0
        try:
            with self._checker_for_plans(problem, *names) as checker:
                guesses = []
                for current, plan in enumerate(plans):
                    checker.load(names[current], plan)
                    checker.check_structured(names[current])
                    # This comes last, so that the weights which it prepares are the ones that are timed.
                    guesses.append(checker.run_poisoned(names[current])[1])
                    checker.check(names[current])
                for rotation in range(ROUND_PASSES):
                    for place in range(len(plans)):
                        current = (rotation + place) % len(plans)
                        samples = 1 if guesses[current] > SLOW_US else 3
                        times[current].append(self._time(names[current], plans[current], guesses[current], samples))
        except Failure as failure:
            return current, failure
        return [statistics.median(samples) for samples in times]

    def _calibrate(self) -> None:
        if not self._calibrated:
            with self._essential("the control kernel"):
                choose_clock(self._runner, self._facts)
                if may_throttle(self._device):
                    self._throttle_monitor = ThrottleMonitor(self._runner, self._device, self._stopped)
            self._calibrated = True

    def _steady(self) -> bool:
        with self._as_interruption():
            return not self._throttle_monitor or self._throttle_monitor.steady()

    def _recover(self, deadline: float) -> bool:
        with self._as_interruption():
            return not self._throttle_monitor or self._throttle_monitor.recover(deadline)

    @contextmanager
    def _essential(self, what: str) -> Iterator[None]:
        """Wraps work without which nothing can be measured, so that its failure gives the device up."""
        try:
            yield
        except Failure as failure:
            self._restart()
            if (verdict := self._confirmed(failure)).status == Status.INTERRUPTED:
                raise verdict from None
            raise DeviceError(f"{what} failed ({failure}); check the driver") from None

    @contextmanager
    def _as_interruption(self) -> Iterator[None]:
        """Wraps housekeeping, whose failure says nothing about a candidate and so only interrupts its trial."""
        try:
            yield
        except Failure as failure:
            self._restart()
            raise Failure(Status.INTERRUPTED, failure.reason) from None

    def _time(self, name: str, plan: Plan, guess_us: float, samples: int) -> float:
        repeats = repeats_for(self._runner, guess_us, len(plan.launches), SAMPLE_US, SAMPLE_LAUNCHES)
        return max(statistics.median(self._runner.time([name], samples=samples, repeats=repeats)), 1e-3)

    @contextmanager
    def _checker_for_plans(self, problem: Tunable, *names: str) -> Iterator[ReferenceChecker]:
        """The problem's checker. Afterwards it frees the named Plans, and whatever a failure may have corrupted."""
        self._calibrate()
        checker = self._checker(problem)
        timeout = self._timeouts.run + TIMEOUT_FACTOR * checker.reference_us / 1e6
        self._runner.timeouts = dataclasses.replace(self._timeouts, run=timeout)
        try:
            yield checker
            self._runner.release(*names)
        except Failure as failure:
            if isinstance(failure, Overrun) or failure.status not in HARMLESS:
                self._restart()
            else:
                with self._as_interruption():
                    self._runner.release(*names)
                if failure.status == Status.WRONG:  # It may have written to the input.
                    self.forget(problem)
            raise self._confirmed(failure) from None

    def _confirmed(self, failure: Failure) -> Failure:
        verdict = control.confirmed(failure, partial(control.run_once, self._runner))
        if verdict is not failure:
            self._restart()
        return verdict

    def _checker(self, problem: Tunable) -> ReferenceChecker:
        if problem not in self._checkers:
            # The reference kernel is slow, but manages this many operations a second on any device.
            self._runner.timeouts = dataclasses.replace(self._timeouts, run=self._timeouts.build + problem.flops / 1e8)
            with self._essential(f"the reference kernel for {problem}"):
                self._checkers[problem] = ReferenceChecker(self._runner, problem, self._facts)
        return self._checkers[problem]

    def _restart(self) -> None:
        self._runner.restart()
        self._checkers.clear()
