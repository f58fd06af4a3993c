"""Runs cases in a worker, so that one which crashes or hangs does not stop the others."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

from autotune.common.errors import DeviceError
from autotune.devices import Device
from autotune.plans.outcome import Failure, Status
from autotune.runners.base import Runner, Timeouts, Worker
from autotune.runners.locks import DeviceLock
from autotune.runners.remote.links import Unreachable

SKIPPED = "skipped"
#: Some drivers compile a kernel at its first launch.
TIMEOUTS = Timeouts(build=120, run=120)


@dataclass(frozen=True)
class Case:
    name: str
    variant: str
    #: A function that gives the relative error, if there is one, or raises a `Failure`; or the reason to skip the case.
    run: Callable[[Runner], float | None] | str
    config: Mapping[str, int] | None = None


@dataclass(frozen=True)
class Result:
    case: Case
    #: A `Status`, or `SKIPPED`.
    status: str
    error: float | None = None
    reason: str = ""

    @property
    def failed(self) -> bool:
        return self.status not in (Status.OK, SKIPPED)


def run_cases(cases: Iterable[Case], device: Device) -> Iterator[Result]:
    lock = DeviceLock(device.hardware)
    with closing(device.worker(TIMEOUTS)) as worker:
        for case in cases:
            with lock:
                result = _result(case, worker)
            if result.failed:  # Its buffers may be corrupt.
                worker.restart()
            yield result


def _result(case: Case, worker: Worker) -> Result:
    if isinstance(case.run, str):
        return Result(case, SKIPPED, reason=case.run)
    try:
        worker.start()
        try:
            return Result(case, Status.OK, case.run(worker))
        except Unreachable:
            raise
        except DeviceError as error:  # The reference itself is wrong.
            return Result(case, Status.WRONG, reason=str(error))
    except Failure as failure:
        return Result(case, failure.status, reason=failure.reason)
