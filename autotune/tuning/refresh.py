"""Checks and times stored winners again after their Plans or the driver have changed. It searches nothing."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from autotune.checking import support_plans
from autotune.devices import Device
from autotune.plans.outcome import Outcome, Status
from autotune.problems.limits import Limits
from autotune.problems.tunable import Tunable
from autotune.selection.fitting import Candidate, fitter_for
from autotune.selection.stored import StoredCandidate, usable
from autotune.store import Measurement, Store, identity
from autotune.store.ranking import UNCONFIRMED_PENALTY, pareto_front
from autotune.tuning.finals import FINALISTS, Finalists, hold_final_round, that_fit
from autotune.tuning.measurer import Measurer
from autotune.tuning.progress import Progress
from autotune.tuning.retries import MAX_FOR_A_PLAN, RetryPolicy

#: The builders get this many times their capacity ahead of the measuring. Much more could overflow the build cache.
BUILD_AHEAD = 16


@dataclass
class Refreshed:
    """What a refresh did for one problem."""

    problem: Tunable
    #: What serves with no limits, before and after. None if no stored configuration can.
    before: StoredCandidate | None
    after: StoredCandidate | None
    #: The latest trial of each Plan that was measured, by its digest.
    trials: dict[str, Measurement] = field(default_factory=dict)
    #: How often each was measured. Only an interrupted trial is repeated.
    attempts: Counter[str] = field(default_factory=Counter)

    @property
    def failures(self) -> list[Measurement]:
        return [trial for trial in self.trials.values() if trial.status != Status.OK]


@dataclass(frozen=True)
class _Batch:
    """The winners of one problem that are measured together, and their builds."""

    state: Refreshed
    due: list[StoredCandidate]
    builds: list[futures.Future[Any]]


class Refresher:
    """Measures again the winners that some limit on workspace, error or portability would select.

    With `fastest` it keeps to those that serve with no limit. With `fresh` it also measures unchanged Plans.
    """

    def __init__(
        self, store: Store, device: Device, measurer: Measurer, *, fastest: bool = False, fresh: bool = False
    ) -> None:
        self._store, self._facts, self._measurer = store, device.facts, measurer
        self._fastest, self._fresh = fastest, fresh
        self._retries = RetryPolicy((), remote=device.remote)

    def run(
        self, problems: Sequence[Tunable], report: Callable[[Progress], None] = lambda progress: None
    ) -> list[Refreshed]:
        """Refreshes the problems. Each is stored as it ends, so the same call resumes one that was stopped."""
        self._store.add_unit(self._facts, self._measurer.unit)
        states = [Refreshed(problem, None, None) for problem in problems]
        waiting, ahead = deque(states), deque[_Batch]()
        while waiting or ahead:
            # On a CPU, building would disturb the timing, so there the two alternate.
            if self._measurer.overlaps or not ahead:
                ahead.extend(self._build_ahead(waiting, sum(len(batch.due) for batch in ahead)))
            if not ahead:
                break
            if not self._measurer.overlaps:
                futures.wait([build for batch in ahead for build in batch.builds])
            batch = ahead.popleft()
            self._measure(batch)
            # A winner that failed or slowed down may have put another old result in the lead.
            if self._due(batch.state):
                waiting.append(batch.state)
            done = 1 - (len(waiting) + len(ahead)) / len(states)
            report(Progress(done, Counter(trial.status for one in states for trial in one.trials.values())))
        return states

    def _build_ahead(self, waiting: deque[Refreshed], under_way: int) -> Iterator[_Batch]:
        while waiting and under_way < BUILD_AHEAD * self._measurer.capacity:
            if due := self._due(state := waiting.popleft()):
                plans = support_plans(state.problem, self._facts) + [stored.plan for stored in due]
                under_way += len(due)
                yield _Batch(state, due, [build for plan in plans for build in self._measurer.build(plan)])

    def _due(self, state: Refreshed) -> list[StoredCandidate]:
        """The winners that are still to be measured. It also notes which one serves now."""
        ranked = self._ranked(state.problem)
        state.after = next(iter(ranked), None)
        if not state.attempts:
            state.before = state.after
        if not ranked:
            return []
        winners = [stored.winner for stored in ranked]
        quickest_to_start = min(winners, key=lambda winner: winner.ranking_with_preparing_us)
        serving = [quickest_to_start] if self._fastest else pareto_front(winners)
        wanted = _contenders(ranked) + [stored for stored in ranked if stored.winner in serving]

        def is_due(stored: StoredCandidate) -> bool:
            if trial := state.trials.get(stored.plan.digest):
                return trial.status == Status.INTERRUPTED and state.attempts[trial.digest] < MAX_FOR_A_PLAN
            return self._fresh or not stored.verified

        return list({identity.key_of(one.winner.measurement): one for one in wanted if is_due(one)}.values())

    def _ranked(self, problem: Tunable) -> list[StoredCandidate]:
        """The winners on this device model with any driver, the fastest first."""
        failed = identity.failed_plans(self._store.measurements(problem, self._facts))
        results = partial(self._store.across_drivers, problem, self._facts)
        found = usable(
            fitter_for(problem, self._facts, Limits()),
            results(lambda ranking: ranking.winners),
            lambda stored: stored.plan.digest in failed,
            partial(results, lambda ranking: ranking.runners_up),
        )
        return list(found)

    def _measure(self, batch: _Batch) -> None:
        state, problem = batch.state, batch.state.problem
        futures.wait(batch.builds)
        outcomes = [self._measurer.measure(problem, stored.plan, float("inf")) for stored in batch.due]
        self._record(state, [(stored, outcome.result()) for stored, outcome in zip(batch.due, outcomes, strict=True)])

        def without_failed(candidate: Candidate, outcome: Outcome) -> Finalists:
            self._record(state, [(candidate, outcome)])
            return [] if outcome.status == Status.INTERRUPTED else self._finalists(problem)

        finalists = self._finalists(problem)
        measured = {stored.plan.digest for stored in batch.due}
        if any(trial.digest in measured for trial, _ in finalists) and (
            held := hold_final_round(self._measurer, problem, finalists, without_failed)
        ):
            self._store.add(problem, self._facts, rounds=[held])
        self._measurer.forget(problem)

    def _record(self, state: Refreshed, outcomes: Sequence[tuple[Candidate, Outcome]]) -> None:
        trials = [candidate.measurement(outcome) for candidate, outcome in outcomes]
        self._store.add(state.problem, self._facts, trials)
        state.trials |= {trial.digest: trial for trial in trials}
        state.attempts.update(trial.digest for trial in trials)
        for candidate, outcome in outcomes:
            self._retries.note(self._measurer, candidate.plan, outcome)

    def _finalists(self, problem: Tunable) -> Finalists:
        current = [stored for stored in self._ranked(problem) if stored.verified]
        return that_fit([(stored.winner.measurement, stored) for stored in _contenders(current)], self._facts)


def _contenders(ranked: Sequence[StoredCandidate]) -> list[StoredCandidate]:
    """The fastest result, and those so close behind it that one timing cannot tell them apart."""
    return [one for one in ranked if one.winner.time_us <= UNCONFIRMED_PENALTY * ranked[0].winner.time_us][:FINALISTS]
