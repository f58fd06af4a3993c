"""A conversation with the C runner on another machine. docs/architecture.md describes the protocol."""

from enum import IntEnum
from functools import partial
from typing import IO

from autotune.common.errors import DeviceError
from autotune.plans.outcome import Failure, Status
from autotune.runners import serial
from autotune.runners.child import Child, ChildExited
from autotune.runners.description import Description
from autotune.runners.remote import escaping, installing
from autotune.runners.remote.links import Link

GREETING = b"autotune runner\n"
MAX_MESSAGE = 2**28
CONNECT_SECONDS, OPEN_SECONDS = 30, 120
#: The runner keeps each time limit itself. Silence for this much longer means that the link is lost.
GRACE_SECONDS = 20
SLOWEST_BYTES_PER_SECOND = 100_000
#: The status for each value of a reply's first number. A higher value means that the request itself was refused.
STATUSES = Status.OK, Status.INVALID, Status.BUILD_FAILED, Status.CRASHED, Status.TIMED_OUT, Status.INTERRUPTED


class Verb(IntEnum):
    DESCRIBE = 0
    OPEN = 1
    ALLOCATE = 2
    POISON = 3
    WRITE = 4
    LOAD = 5
    RELEASE = 6
    RUN = 7
    TIME = 8
    READ = 9
    OVERRUNS = 10
    RESTART = 11


class Connection:
    def __init__(self, link: Link) -> None:
        self.link, self.child = link, Child()

    def connect(self) -> None:
        """Starts the runner, and installs it first if need be. Raises `Unreachable` if the machine does not answer."""
        for installed in (False, True):
            self.child.start(self.link.command(installing.starting_script(self.link)))
            try:
                return self.child.exchange(_await_greeting, CONNECT_SECONDS)
            except ChildExited as exited:
                if installed or exited.code != installing.NOT_INSTALLED:
                    raise self.link.unreachable(exited.last_error_line) from None
            installing.install(self.link)

    def describe(self) -> list[Description]:
        """Every device of the remote machine, in the order of its OpenCL loader."""
        reply = self.call(OPEN_SECONDS, Verb.DESCRIBE, Description.queries())
        return [Description.read(reply) for _ in range(reply.number())]

    def call(self, seconds: float, verb: Verb, *fields: serial.Field) -> serial.Reader:
        request = serial.fields(min(int(1000 * seconds), 2**31 - 2), verb, *fields)
        if len(request) > MAX_MESSAGE:
            raise Failure(Status.INVALID, f"it takes {len(request)} bytes, and the runner accepts {MAX_MESSAGE}")

        def talk(requests: IO[bytes], replies: IO[bytes]) -> tuple[int, serial.Reader]:
            message, binary = serial.fields(request), self.link.tool.binary_safe
            read = replies.read if binary else partial(escaping.read_escaped, replies)
            requests.write(message if binary else escaping.escaped(message))
            requests.flush()
            size = serial.Reader(read(8)).number()
            if size > MAX_MESSAGE:
                self.child.stop()
            reply = serial.Reader(serial.Reader(read(size)).take(size))
            return reply.number(), reply

        try:
            status, reply = self.child.exchange(talk, seconds + GRACE_SECONDS + len(request) / SLOWEST_BYTES_PER_SECOND)
        except ChildExited:
            raise Failure(Status.INTERRUPTED, f"the link to {self.link} was lost") from None
        if not status:
            return reply
        reason = reply.data().decode(errors="replace")[:500]
        if status >= len(STATUSES):
            raise DeviceError(f"{self.link}: {reason}")
        if STATUSES[status] == Status.CRASHED:
            reason = ": ".join(filter(None, [reason, self.child.last_error_line()]))[:500]
        raise Failure(STATUSES[status], reason)


def _await_greeting(requests: IO[bytes], replies: IO[bytes]) -> None:
    while (line := replies.readline(4096)).replace(b"\r", b"") != GREETING:
        if not line:
            raise EOFError
