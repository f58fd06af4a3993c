"""Has another process build and check kernels, into the cache on disk. background.py is that process.

A thread could not do it: its Python would hold up every launch, and its allocations could spoil a graph's capture.
"""

import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import IO, NamedTuple

from autotune.common.errors import AutotuneError
from autotune.common.paths import Location
from autotune.graph.launches import generated_plan
from autotune.graph.operations import Operation
from autotune.plans.plan import Plan
from autotune.problems.limits import Limits
from autotune.problems.tunable import Tunable
from autotune.runners.child import Child, ChildExited
from autotune.runtime.choosing import Request

JOB_SECONDS = 3600


class Job(NamedTuple):
    """The convolutions to select for, and the Plans that are only built."""

    device: int
    through_cuda: bool
    limits: Limits
    db: Location
    problems: Sequence[Tunable]
    dynamic_shape: bool
    generated: Sequence[Plan]

    @classmethod
    def of(
        cls, request: Request, problems: Sequence[Tunable], others: Sequence[Operation], dynamic_shape: bool
    ) -> "Job":
        device, limits = request.device, request.limits
        assert device.index is not None
        facts = replace(device.facts, features=()) if limits.portable else device.facts
        plans = [generated_plan(one, facts).finished() for one in others]
        return cls(device.index, bool(request.launcher), limits, request.db, problems, dynamic_shape, plans)


class Background:
    """Runs one job at a time. Its thread only waits, so it takes no turns at the interpreter's lock."""

    def __init__(self) -> None:
        self._thread, self._lock = threading.Thread(), threading.Lock()

    def start(self, job: Callable[[], Job]) -> threading.Thread | None:
        """The thread that lives as long as the job, or None while another job runs."""
        if self._thread.is_alive() or not self._lock.acquire(blocking=False):
            return None
        try:
            self._thread = thread = threading.Thread(target=self._run, args=[pickle.dumps(job())], daemon=True)
            thread.start()
            return thread
        finally:
            self._lock.release()

    def wait(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    @staticmethod
    def _run(job: bytes) -> None:
        def talk(requests: IO[bytes], replies: IO[bytes]) -> None:
            requests.write(job)
            requests.flush()
            replies.read()

        # Whatever a job leaves undone, its caller does when it plans again.
        with suppress(AutotuneError, ChildExited, OSError), closing(Child()) as child:
            child.start_python("autotune.runtime.background")
            child.exchange(talk, JOB_SECONDS)


background = Background()
