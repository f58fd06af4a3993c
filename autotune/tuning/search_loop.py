"""Keeps a pool of devices busy with the layers' trials, and stores each as it ends."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Sequence

from autotune.plans.outcome import Failure, Outcome, Status
from autotune.runners.locks import PROCESSOR, DeviceLock
from autotune.selection.fitting import Candidate
from autotune.selection.similarity import TOO_FAR, problem_distance
from autotune.tuning.budget import must_stop, next_layer
from autotune.tuning.layer_search import LayerSearch
from autotune.tuning.measurer import Measurer
from autotune.tuning.pool import DevicePool, Job
from autotune.tuning.progress import POLL_SECONDS
from autotune.tuning.retries import RetryPolicy

#: Once in every `TRANSFER_EVERY` trials, a layer tries the best configurations of this many similar layers.
TRANSFER_EVERY, TRANSFER_SOURCES = 12, 2

log = logging.getLogger("autotune")


class SearchLoop:
    """Runs the trials of a whole run's `searches`. Once `stopped` is set, it raises instead of storing a trial."""

    def __init__(
        self, pool: DevicePool, searches: Sequence[LayerSearch], retries: RetryPolicy, stopped: threading.Event
    ) -> None:
        self._pool, self._searches, self._retries, self._stopped = pool, searches, retries, stopped
        # Proposing a trial loads the processor, so it must wait while any run is timing a CPU device.
        self._processor_lock = DeviceLock(PROCESSOR, stopped, shared=True)
        #: How the trials of this run ended.
        self.statuses: Counter[Status] = Counter()
        #: The layer whose trial ended last.
        self.latest: LayerSearch | None = None

    def run(self, group: Sequence[LayerSearch], deadline: float, report: Callable[[], None]) -> None:
        """Searches until these layers have nothing left to try, or their time is up."""
        pool = self._pool
        while True:
            for job in list(pool.jobs):
                if job.outcome and job.outcome.done():
                    with pool.relying_on(job.measurer):
                        self._finish(job, job.outcome.result())

            started = False
            if must_stop(group, deadline):
                self._cancel_waiting_trials()
            elif vacancies := pool.vacancies():
                with self._processor_lock:
                    for measurer in vacancies:
                        started |= self._start(group, measurer)
            if not pool.jobs:
                return

            pool.measure(deadline)
            report()
            if not started:
                pool.wait(POLL_SECONDS)

    def record(self, measurer: Measurer, search: LayerSearch, candidate: Candidate, outcome: Outcome) -> None:
        if self._stopped.is_set():
            raise Failure(Status.INTERRUPTED, "the run was stopped")
        search.record(candidate, outcome)
        self._retries.note(measurer, candidate.plan, outcome)

    def _start(self, group: Sequence[LayerSearch], measurer: Measurer) -> bool:
        """Starts a trial, and says whether there was one."""
        while search := next_layer(group):
            if search.started % TRANSFER_EVERY == TRANSFER_EVERY - 1:
                for other in self._most_similar(search):
                    search.transfer_from(other)
            trial = search.propose()
            if trial and self._retries.gives_up_on(trial.candidate.plan):
                search.close(trial)
            elif trial:
                self._pool.start(search, trial, measurer)
                return True
        return False

    def _most_similar(self, search: LayerSearch) -> list[LayerSearch]:
        others = {other: problem_distance(search.problem, other.problem) for other in self._searches}
        near = [other for other, distance in others.items() if other is not search and distance <= TOO_FAR]
        return sorted(near, key=others.__getitem__)[:TRANSFER_SOURCES]

    def _cancel_waiting_trials(self) -> None:
        """Keeps the incumbents, the trials that are being measured, and one for each layer that has no result yet."""
        kept = [job for job in self._pool.jobs if job.outcome or job.trial.incumbent]
        for job in [job for job in self._pool.jobs if job not in kept]:
            others = (other.trial for other in kept if other.search is job.search)
            if job.search.best or any(not one.incumbent or job.search.searches(one.candidate) for one in others):
                job.search.close(job.trial)
            else:
                kept.append(job)
        self._pool.keep_only(kept)

    def _finish(self, job: Job, outcome: Outcome) -> None:
        """Stores a trial, and starts it again if it was interrupted."""
        candidate = job.trial.candidate
        self.record(job.measurer, job.search, candidate, outcome)
        if outcome.status == Status.INTERRUPTED:
            if not self._retries.gives_up_on(candidate.plan) and not job.search.gives_up_on(candidate):
                return self._pool.restart(job)
            log.warning("Leaving out a %s candidate that is always cut short", candidate.algorithm.name)
        self.statuses[outcome.status] += 1
        self.latest = job.search
        self._pool.jobs.remove(job)
        job.search.close(job.trial)
