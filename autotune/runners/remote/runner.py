"""The runner that uses OpenCL on another machine, and reconnects if the link is lost."""

import contextlib
import itertools
import logging
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import pyopencl as cl

from autotune.common.errors import DeviceError
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan, Variable
from autotune.runners import serial
from autotune.runners.base import Timeouts
from autotune.runners.description import Description
from autotune.runners.opencl import stopwatch
from autotune.runners.remote.connection import OPEN_SECONDS, Connection, Verb
from autotune.runners.remote.links import Link, Unreachable

#: The seconds before each try at connecting.
PAUSES = (0, 1, 2, 4, 8, 15)
#: Large tensors are transferred in parts, each under its own time limit.
PART_BYTES = 2**20
#: The name of the loaded spin kernel: see opencl/stopwatch.py.
SPIN = "stopwatch.spin"

log = logging.getLogger("autotune")


@dataclass(frozen=True)
class Remote:
    """One device of a remote machine."""

    link: Link
    #: The device's index in the order of that machine's OpenCL loader.
    number: int
    description: Description


class RemoteRunner:
    """A `Worker` on another machine. A lost link interrupts one call, and the next connects again."""

    def __init__(self, remote: Remote, timeouts: Timeouts) -> None:
        self.timeouts, self.wall_clock = timeouts, False
        self._remote, self._connection = remote, Connection(remote.link)
        self._opened = False
        self._plans: dict[str, Plan] = {}
        self._given_up: Unreachable | None = None
        self._longest_spin = stopwatch.SAMPLE_ITERATIONS

    def start(self) -> None:
        if self._opened:
            return
        if self._given_up:
            raise self._given_up
        if not self._connection.child.process:
            self._connect()
        try:
            self._check_identity(self._connection.describe())
            self._connection.call(OPEN_SECONDS, Verb.OPEN, self._remote.number)
        except Failure as failure:
            if failure.status == Status.INTERRUPTED:
                self._connection.child.stop()
                raise
            raise DeviceError(f"{self._remote.link} could not open its device ({failure}); check its driver") from None
        self._opened = True

    def allocate(self, name: str, size: int) -> None:
        self._call(self.timeouts.run, Verb.ALLOCATE, name, size)

    def poison(self, name: str) -> None:
        self._call(self.timeouts.run, Verb.POISON, name)

    def write(self, name: str, data: bytes) -> None:
        for offset in range(0, len(data), PART_BYTES):
            self._call(self.timeouts.run, Verb.WRITE, name, offset, data[offset : offset + PART_BYTES])

    def load(self, name: str, plan: Plan, buffers: Mapping[str, str], variables: Mapping[str, bytes]) -> None:
        external = [buffers[buffer.name] for buffer in plan.buffers if buffer.role.external]
        seconds = self.timeouts.build * len(plan.programs)
        self._call(seconds, Verb.LOAD, name, serial.dumps(plan), *external, list(variables.items()))
        self._plans[name] = plan

    def release(self, *names: str) -> None:
        if self._opened:
            self._call(self.timeouts.run, Verb.RELEASE, list(names))
        for name in names:
            self._plans.pop(name, None)

    def run(self, name: str) -> tuple[float, float]:
        reply = self._call(self.timeouts.run, Verb.RUN, name, self.wall_clock)
        return reply.number() / 1000, reply.number() / 1000

    def time(self, names: Sequence[str], *, samples: int, repeats: int, prepare: bool = False) -> list[float]:
        spins = not (self.wall_clock or self._remote.description.type & cl.device_type.CPU)
        launches = sum(len(plan.launches) + prepare * len(plan.prepare) for plan in map(self._plans.__getitem__, names))
        if spins and SPIN not in self._plans:
            sample = {"iterations": struct.pack("<i", stopwatch.SAMPLE_ITERATIONS)}
            self.load(SPIN, stopwatch.spinning(Variable("iterations")), {}, sample)
            self._longest_spin = stopwatch.longest_spin(lambda: self.run(SPIN)[1])
        for iterations in stopwatch.spin_lengths(launches * (1 + samples * repeats), self._longest_spin):
            spin = (SPIN, [("iterations", struct.pack("<i", iterations))]) if spins else ""
            fields = prepare, list(names), samples, repeats, self.wall_clock, spin
            reply = self._call(self.timeouts.run * (1 + samples), Verb.TIME, fields)
            if reply.number():  # The spin kernel outlasted the enqueueing.
                break
        clock = [reply.number() for _ in range(samples + 1)]
        return [(end - start) / 1000 / repeats for start, end in itertools.pairwise(clock)]

    def read(self, name: str, offsets: Sequence[int], size: int) -> bytes:
        if size > PART_BYTES:
            parts = [(done, min(PART_BYTES, size - done)) for done in range(0, size, PART_BYTES)]
            return b"".join(self.read(name, [offset + done], part) for offset in offsets for done, part in parts)
        return self._call(self.timeouts.run, Verb.READ, name, size, list(offsets)).take(size * len(offsets))

    def overruns(self, name: str) -> list[str]:
        intact = self._call(self.timeouts.run, Verb.OVERRUNS, name)
        return [buffer.name for buffer in self._plans[name].buffers if not intact.number()]

    def restart(self) -> None:
        self._opened = False
        self._plans.clear()
        if self._connection.child.process:
            with contextlib.suppress(Failure):  # Then the next call connects again.
                self._connection.call(self.timeouts.run, Verb.RESTART)

    def close(self) -> None:
        self._connection.child.close()

    def _call(self, seconds: float, verb: Verb, *fields: serial.Field) -> serial.Reader:
        self.start()
        try:
            return self._connection.call(seconds, verb, *fields)
        except Failure as failure:
            if not self._connection.child.process and not self._connection.child.closed.is_set():
                log.warning("Lost the link to %s", self._remote.link)
            if failure.status not in (Status.INVALID, Status.BUILD_FAILED):
                self.restart()
            raise

    def _connect(self) -> None:
        for pause in PAUSES:
            self._connection.child.closed.wait(pause)
            try:
                return self._connection.connect()
            except Unreachable as error:
                cause = error
        self._given_up = Unreachable(f"after {len(PAUSES)} tries, still {cause}. The same command then resumes")
        raise self._given_up

    def _check_identity(self, found: list[Description]) -> None:
        """Raises if the device's name or driver has changed, since results would be stored under the wrong one."""
        number, identity = self._remote.number, attrgetter("name", "version", "driver_version", "platform")
        if number >= len(found) or identity(found[number]) != identity(self._remote.description):
            raise DeviceError(f"the device or the driver of {self._remote.link} has changed; run the command again")
