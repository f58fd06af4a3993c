"""The runner that uses OpenCL in a worker process, so that a crash or a hang costs one trial."""

import pickle
import signal
from collections.abc import Mapping, Sequence
from typing import IO, Any

from autotune.common.errors import DeviceError
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan, Program
from autotune.runners.base import Timeouts
from autotune.runners.child import Child, ChildExited

START_SECONDS = 120
#: These signals come from a user or the operating system, so they say nothing about the kernel that was running.
OUTSIDE_SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


class IsolatedRunner:
    """A `Worker` on this machine. It forwards each call to a `LocalRunner` in the process of process.py."""

    def __init__(self, device_index: int, timeouts: Timeouts) -> None:
        self.timeouts, self.wall_clock = timeouts, False
        self.child = Child()
        self._device_index, self._is_open = device_index, False

    def spawn(self) -> None:
        """Starts the process, and does not wait for it. It leaves the device alone until `start`."""
        if not self.child.process:
            self._is_open = False
            self.child.start_python("autotune.runners.workers.process", str(self._device_index))

    def start(self) -> None:
        self.spawn()
        if self._is_open:
            return
        self._is_open = True
        try:
            self._exchange("open", START_SECONDS)
        except Failure as failure:
            if failure.status == Status.INTERRUPTED:
                raise
            raise DeviceError(f"a worker could not open the device ({failure}); check its driver") from None

    def build(self, program: Program) -> None:
        self._call(self.timeouts.build, "build", program)

    def replay_speedup(self) -> float:
        return float(self._call(self.timeouts.build, "replay_speedup"))

    def allocate(self, name: str, size: int) -> None:
        self._call(self.timeouts.run, "allocate", name, size)

    def poison(self, name: str) -> None:
        self._call(self.timeouts.run, "poison", name)

    def write(self, name: str, data: bytes) -> None:
        self._call(self.timeouts.run, "write", name, data)

    def load(self, name: str, plan: Plan, buffers: Mapping[str, str], variables: Mapping[str, bytes]) -> None:
        self._call(self.timeouts.build, "load", name, plan, buffers, variables)

    def release(self, *names: str) -> None:
        if self.child.process:
            self._call(self.timeouts.run, "release", *names)

    def run(self, name: str) -> tuple[float, float]:
        prepare_us, time_us = self._call(self.timeouts.run, "run", name)
        return prepare_us, time_us

    def time(self, names: Sequence[str], *, samples: int, repeats: int, prepare: bool = False) -> list[float]:
        seconds = self.timeouts.run * (1 + samples)
        return list(self._call(seconds, "time", names, samples=samples, repeats=repeats, prepare=prepare))

    def read(self, name: str, offsets: Sequence[int], size: int) -> bytes:
        return bytes(self._call(self.timeouts.run, "read", name, offsets, size))

    def overruns(self, name: str) -> list[str]:
        return list(self._call(self.timeouts.run, "overruns", name))

    def restart(self) -> None:
        self.child.stop()

    def close(self) -> None:
        self.child.close()

    def _call(self, seconds: float, method: str, *arguments: object, **keywords: object) -> Any:
        self.start()
        reply = self._exchange((method, arguments, keywords, self.wall_clock), seconds)
        if isinstance(reply, Failure):
            if reply.status == Status.CRASHED:  # A fault leaves the context unusable.
                self.restart()
            raise reply
        return reply

    def _exchange(self, request: object, seconds: float) -> Any:
        def talk(requests: IO[bytes], replies: IO[bytes]) -> Any:
            pickle.dump(request, requests)
            requests.flush()
            return pickle.load(replies)

        try:
            return self.child.exchange(talk, seconds)
        except ChildExited as exited:
            if exited.timed_out:
                raise Failure(Status.TIMED_OUT, f"no answer in {seconds:.0f} s") from None
            cause = signal.Signals(-exited.code).name if exited.code < 0 else f"exit status {exited.code}"
            if cause in OUTSIDE_SIGNALS:
                raise Failure(Status.INTERRUPTED, f"the worker was stopped by {cause}") from None
            reason = ": ".join(filter(None, [f"the worker died of {cause}", exited.last_error_line]))
            raise Failure(Status.CRASHED, reason[:500]) from None
