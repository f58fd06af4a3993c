"""What every runner can do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from autotune.plans.plan import Plan, Program


@dataclass(frozen=True)
class Timeouts:
    """The seconds that building one program, and running a Plan once, may take."""

    build: float = 60
    run: float = 15


class Runner(Protocol):
    """Holds named buffers and named Plans on one device. Any method may raise `Failure`.

    Every buffer starts full of NaNs ("poisoned"), which shows up outputs that a kernel did not write. It lies between
    two guard bands, which show up writes out of bounds.
    """

    #: Whether times come from the clock of the device's host, because the driver's event times are wrong.
    wall_clock: bool

    def allocate(self, name: str, size: int) -> None: ...

    def poison(self, name: str) -> None:
        """Fills a buffer with NaNs again."""

    def write(self, name: str, data: bytes) -> None:
        """Copies bytes to the start of a buffer."""

    def load(self, name: str, plan: Plan, buffers: Mapping[str, str], variables: Mapping[str, bytes]) -> None:
        """Builds a Plan and allocates its internal buffers.

        `buffers` names an allocated buffer for each of the Plan's external ones, such as its input and output.
        """

    def release(self, *names: str) -> None:
        """Frees buffers and Plans. Unknown names are ignored."""

    def run(self, name: str) -> tuple[float, float]:
        """Prepares and runs a Plan once, and returns the microseconds of its preparing launches and of its call."""

    def time(self, names: Sequence[str], *, samples: int, repeats: int, prepare: bool = False) -> list[float]:
        """Samples of the microseconds that one pass over the Plans takes, after a warm-up and without host overhead.

        Each sample is the mean of `repeats` passes. With `prepare`, a pass includes the preparing launches.
        """

    def read(self, name: str, offsets: Sequence[int], size: int) -> bytes:
        """Reads `size` bytes from each offset of a buffer, and joins them."""

    def overruns(self, name: str) -> list[str]:
        """The buffers of a Plan whose guard bands have been written to."""


@dataclass(frozen=True)
class Launcher:
    """A way to launch a device's kernels other than an OpenCL queue. No check made elsewhere holds for it."""

    name: str
    runner: Callable[[], Runner]
    #: Does ahead whatever a built program still needs before its first launch. Any thread may call it.
    load: Callable[[Program], object] = id
    #: What it launches beside a Plan's own programs. Workers build these too, which spares this process a context.
    programs: tuple[Program, ...] = ()


class Worker(Runner, Protocol):
    """A runner in another process, so that a kernel's crash or hang fails only one call.

    The process is then replaced, and all buffers and Plans are lost.
    """

    timeouts: Timeouts

    def start(self) -> None:
        """Opens the device now rather than at the first call."""

    def restart(self) -> None:
        """Replaces the process, whose memory may be corrupt after a kernel wrote out of bounds."""

    def close(self) -> None:
        """Ends the process. A call in progress on another thread then fails as interrupted."""
