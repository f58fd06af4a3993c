"""Builds programs in parallel, each in a worker process, into the cache on disk."""

import queue
import threading
from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import Any

from autotune.common.errors import DeviceError
from autotune.common.threads import cores, submit
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan, Program
from autotune.runners import control
from autotune.runners.base import Timeouts
from autotune.runners.locks import PROCESSOR, DeviceLock
from autotune.runners.workers.runner import IsolatedRunner

#: Each builder opens the device, and a GPU's driver takes some of its memory for that.
BYTES_PER_BUILDER = 2 * 2**30
MAX_BUILDERS = 16
#: A GPU's driver opens it for one process at a time, so if all asked together, none would be ready before the last.
OPENING_TOGETHER = 4


def builder_count(facts: Facts, sharers: int = 1) -> int:
    spare = cores() - 2 * (facts.own.profile != "cpu")  # The search and the measuring worker run at the same time.
    return max(1, min(spare // sharers, facts.memory_bytes // BYTES_PER_BUILDER, MAX_BUILDERS))


class Builders:
    """A pool of `count` compiler processes. With none, a runner builds each Plan itself when it loads it.

    If they `give_way`, none runs while a CPU device is timed, by this run or by another.
    """

    def __init__(self, device_index: int, count: int, timeouts: Timeouts, *, give_way: bool = True) -> None:
        self.count = count
        self._workers = [IsolatedRunner(device_index, timeouts) for _ in range(count)]
        self._locks = {
            worker: DeviceLock(PROCESSOR, worker.child.closed, shared=True) if give_way else nullcontext()
            for worker in self._workers
        }
        # Last in, first out: a worker is started only when all that are running are busy.
        self._idle: queue.LifoQueue[IsolatedRunner] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        #: Keeps a thread that has just returned a worker from taking it again ahead of the builds that are waiting.
        self._turn = threading.Lock()
        self._threads = ThreadPoolExecutor(count or 1)
        self._builds: dict[Program, Future[Failure | None]] = {}

    def start(self, after: Collection[Future[Any]] = ()) -> None:
        """Has all workers open the device ahead of their first builds. One that cannot do so fails in that build.

        They load Python at once, but leave the device alone until the work `after` has ended.
        """

        def start(worker: IsolatedRunner) -> None:
            try:
                worker.spawn()
                wait(after)
                with turns:
                    worker.start()
            except (DeviceError, Failure):
                pass
            finally:
                self._idle.put(worker)

        starters, turns = ThreadPoolExecutor(self.count or 1), threading.Semaphore(OPENING_TOGETHER)
        for worker in [self._idle.get() for _ in self._workers]:
            submit(starters, start, worker)
        starters.shutdown(wait=False)

    def submit(self, plan: Plan) -> list[Future[Failure | None]]:
        """A future for each of the Plan's programs, which gives its failure, if any. Each is built once."""
        if not self.count:
            return []
        for program in plan.programs:
            if program not in self._builds or _was_interrupted(self._builds[program]):
                self._builds[program] = self._threads.submit(self.build, program)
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
            for worker in self._workers:
                submit(closers, worker.close)
        self._threads.shutdown()

    def build(self, program: Program) -> Failure | None:
        """Builds a program as soon as a worker is free, and gives its failure, if any."""
        with self._turn:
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
