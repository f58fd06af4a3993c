"""Builds programs in parallel, each in a worker process, into the cache on disk."""

import queue
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan, Program
from autotune.runners import control
from autotune.runners.base import Timeouts
from autotune.runners.locks import PROCESSOR, DeviceLock
from autotune.runners.workers.runner import IsolatedRunner


class Builders:
    """A pool of `count` compiler processes. With none, a runner builds each Plan itself when it loads it."""

    def __init__(self, device_index: int, count: int, timeouts: Timeouts) -> None:
        self.count = count
        self._workers = [IsolatedRunner(device_index, timeouts) for _ in range(count)]
        # A compiler must not run while a CPU device is timed, by this run or by another.
        self._locks = {worker: DeviceLock(PROCESSOR, worker.child.closed, shared=True) for worker in self._workers}
        # Last in, first out: a worker is started only when all that are running are busy.
        self._idle: queue.LifoQueue[IsolatedRunner] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count or 1)
        self._builds: dict[Program, Future[Failure | None]] = {}

    def submit(self, plan: Plan) -> list[Future[Failure | None]]:
        """A future for each of the Plan's programs, which gives its failure, if any. Each is built once."""
        if not self.count:
            return []
        for program in plan.programs:
            if program not in self._builds or _was_interrupted(self._builds[program]):
                self._builds[program] = self._threads.submit(self._build, program)
        return [self._builds[program] for program in plan.programs]

    def cancel_waiting(self, keep: Iterable[Plan]) -> None:
        """Cancels the builds that have not started, except those that the Plans in `keep` need."""
        wanted = {program for plan in keep for program in plan.programs}
        for program, build in list(self._builds.items()):
            if program not in wanted and build.cancel():
                del self._builds[program]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with ThreadPoolExecutor(self.count or 1) as closers:  # In parallel, since a driver is slow to shut down.
            list(closers.map(IsolatedRunner.close, self._workers))
        self._threads.shutdown()

    def _build(self, program: Program) -> Failure | None:
        worker = self._idle.get()
        try:
            with self._locks[worker]:
                _build_or_fail(worker, program)
        except Failure as failure:
            if failure.status == Status.CRASHED:
                return Failure(Status.BUILD_FAILED, f"the compiler crashed: {failure.reason}")
            return failure
        finally:
            self._idle.put(worker)
        return None


def _build_or_fail(worker: IsolatedRunner, program: Program) -> None:
    try:
        worker.build(program)
    except Failure as failure:
        raise control.confirmed(failure, lambda plan: worker.build(*plan.programs)) from None


def _was_interrupted(future: Future[Failure | None]) -> bool:
    failure = future.result() if future.done() else None
    return failure is not None and failure.status == Status.INTERRUPTED
