"""The identical devices that share a tuner's work, and which of them has which trial."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from autotune.checking import support_plans
from autotune.common.errors import DeviceError
from autotune.plans.facts import Facts
from autotune.plans.outcome import Outcome
from autotune.problems.tunable import Tunable
from autotune.selection.fitting import Candidate
from autotune.tuning.layer_search import LayerSearch, Trial
from autotune.tuning.measurer import Measurer

Answer = TypeVar("Answer")
Builds = list[futures.Future[Any]]

log = logging.getLogger("autotune")


@dataclass(eq=False)
class Job:
    """A trial that is being built or measured."""

    search: LayerSearch
    trial: Trial
    measurer: Measurer
    builds: Builds
    outcome: futures.Future[Outcome] | None = None

    @property
    def built(self) -> bool:
        return all(build.done() for build in self.builds)


class DevicePool:
    """Shares trials among measurers. Beside a GPU, proposing, building, measuring and storing all overlap. On a CPU
    the others would disturb the measuring, so there a batch is built and then measured one by one."""

    def __init__(self, measurers: Sequence[Measurer], facts: Facts) -> None:
        self.measurers, self._facts = list(measurers), facts
        self.jobs: list[Job] = []
        self._supported: set[tuple[Measurer, Tunable]] = set()

    def vacancies(self) -> list[Measurer]:
        """A measurer for each trial that may start now, the least busy first."""
        places: list[tuple[int, Measurer]] = []
        for measurer in self.measurers:
            load = self._load(measurer)
            if measurer.overlaps and load < measurer.capacity:
                places.append((load, measurer))
            elif not measurer.overlaps and not load:
                places += [(place, measurer) for place in range(measurer.capacity)]
        return [measurer for _, measurer in sorted(places, key=lambda place: place[0])]

    def start(self, search: LayerSearch, trial: Trial, measurer: Measurer) -> None:
        self.jobs.append(Job(search, trial, measurer, self.build(measurer, search.problem, [trial.candidate])))

    def restart(self, job: Job) -> None:
        if job.measurer not in self.measurers:
            job.measurer = min(self.measurers, key=self._load)
        job.builds, job.outcome = self.build(job.measurer, job.search.problem, [job.trial.candidate]), None

    def build(self, measurer: Measurer, problem: Tunable, candidates: Iterable[Candidate]) -> Builds:
        """Builds the candidates, and also the checker's kernels if this measurer has not seen the problem yet."""
        plans = [candidate.plan for candidate in candidates]
        if plans and (measurer, problem) not in self._supported:
            self._supported.add((measurer, problem))
            plans = support_plans(problem, self._facts) + plans
        return [build for plan in plans for build in measurer.build(plan)]

    def measure(self, deadline: float) -> None:
        """Starts measuring trials that are built: up to two on a GPU, so that it never waits, and one on a CPU."""
        for measurer in self.measurers:
            jobs = self._at(measurer)
            if measurer.overlaps or all(job.built for job in jobs):
                free = (2 if measurer.overlaps else 1) - sum(job.outcome is not None for job in jobs)
                for job in [job for job in jobs if job.built and not job.outcome][:free]:
                    candidate, cutoff_us = job.trial.candidate, job.search.cutoff_us(job.trial.candidate)
                    job.outcome = measurer.measure(job.search.problem, candidate.plan, cutoff_us, deadline)

    def wait(self, seconds: float) -> None:
        """Waits until a build or a measurement ends."""
        awaited: Builds = [job.outcome for job in self.jobs if job.outcome]
        awaited += [build for job in self.jobs for build in job.builds if not build.done()]
        futures.wait(awaited, timeout=seconds, return_when=futures.FIRST_COMPLETED)

    def keep_only(self, jobs: list[Job]) -> None:
        self.jobs = jobs
        for measurer in self.measurers:
            measurer.cancel_builds(keep=[job.trial.candidate.plan for job in self._at(measurer)])

    @contextmanager
    def relying_on(self, measurer: Measurer) -> Iterator[None]:
        """Ends the block and moves the measurer's jobs to the others if it fails. The last one's failure is raised."""
        try:
            yield
        except DeviceError as error:
            if self.measurers == [measurer]:
                raise
            self.measurers.remove(measurer)
            cause, _, _cure = str(error).rpartition("; ")
            log.warning("Going on without %s, whose work goes to the others: %s", measurer.unit, cause or error)
            for job in self._at(measurer):
                self.restart(job)

    def measurer_for(self, number: int) -> Measurer:
        return self.measurers[number % len(self.measurers)]

    def on_one(self, work: Callable[[Measurer], Answer], number: int = 0) -> Answer:
        """Does all of the work on one measurer, and starts over on another if that is lost."""
        while True:
            with self.relying_on(measurer := self.measurer_for(number)):
                return work(measurer)

    def on_each(self, work: Callable[[Measurer], object]) -> None:
        for measurer in list(self.measurers):
            with self.relying_on(measurer):
                work(measurer)

    def _at(self, measurer: Measurer) -> list[Job]:
        return [job for job in self.jobs if job.measurer is measurer]

    def _load(self, measurer: Measurer) -> int:
        return len(self._at(measurer))
