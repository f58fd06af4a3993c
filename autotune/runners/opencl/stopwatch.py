"""Times launches on the device, without the host's overhead.

The host takes longer to enqueue a short kernel than a GPU takes to run it. So a spin kernel keeps the device busy
until all the launches are queued behind it, and they then run back to back.
"""

import itertools
import struct
import time
from collections.abc import Callable, Sequence

import pyopencl as cl

from autotune.common import paths
from autotune.plans.plan import Buffer, Launch, Plan, Program, Role, Variable
from autotune.runners.opencl.executable import Executable

#: The first guess at how long the spin kernel must run, for each launch that is queued behind it.
SPIN_ITERATIONS_PER_LAUNCH = 10_000
ATTEMPTS = 4
MAX_SPIN_ITERATIONS = 2**28
#: The spin kernel's speed is measured with this many iterations, so that it can be kept to this time. Windows resets a
#: GPU that is busy with one launch for 2 s.
SAMPLE_ITERATIONS, MAX_SPIN_US = 2**16, 700_000


def spinning(iterations: bytes | Variable) -> Plan:
    """A Plan whose one work-item only loops, to keep the device busy."""
    # Read without `algorithms.sources`, whose package would more than double the time that a worker takes to start.
    program = Program("", (paths.packaged("kernels") / "device/spin.cl").read_text("ascii"))
    launch = Launch(program, "spin", (1,), (1,), ("result", iterations))
    return Plan((Buffer("result", Role.SCRATCH, 4),), (), (launch,))


def longest_spin(sample_us: Callable[[], float]) -> int:
    """The most iterations that the spin kernel may run, given a way to time `SAMPLE_ITERATIONS` of them."""
    time_us = max(min(sample_us(), sample_us()), 1)  # The first launch may be slow.
    return min(int(SAMPLE_ITERATIONS * MAX_SPIN_US / time_us), MAX_SPIN_ITERATIONS)


def spin_lengths(launches: int, longest: int = MAX_SPIN_ITERATIONS) -> list[int]:
    """Rising numbers of iterations for the spin kernel, to try until one outlasts the enqueueing."""
    return [min(launches * SPIN_ITERATIONS_PER_LAUNCH * 2**attempt, longest) for attempt in range(ATTEMPTS)]


def wall_us(queue: cl.CommandQueue, stages: Sequence[Executable], repeats: int = 1) -> float:
    """The mean time of a pass by the host's clock, which includes the enqueueing and the final wait."""
    queue.finish()
    start = time.perf_counter()
    for stage in list(stages) * repeats:
        stage.enqueue(watched=0)
    queue.finish()
    return 1e6 * (time.perf_counter() - start) / repeats if any(stages) else 0.0


class Stopwatch:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        # On a CPU the spinning would take a core from the host, and launches are slow anyway.
        self._spin, self._longest_spin = None, 0
        if not queue.device.type & cl.device_type.CPU:
            self._spin = Executable(queue, spinning(Variable("iterations")).launches)
            self._result = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4)
            self._longest_spin = longest_spin(self._sample_us)

    def time(self, stages: Sequence[Executable], *, samples: int, repeats: int) -> list[float]:
        """Samples the microseconds of a pass, from the end of one to the end of another, so gaps are counted too."""
        for iterations in spin_lengths(sum(map(len, stages)) * (1 + samples * repeats), self._longest_spin):
            spin = self._start_spin(iterations)
            ends = [self._passes(stages, count) for count in (1, *[repeats] * samples)]
            in_time = spin is None or spin.command_execution_status != cl.command_execution_status.COMPLETE
            self._queue.finish()
            if in_time:
                break
        clock = [event.profile.end for event in ends]
        return [(end - start) / 1000 / repeats for start, end in itertools.pairwise(clock)]

    def _sample_us(self) -> float:
        spin = self._start_spin(SAMPLE_ITERATIONS)
        assert spin
        spin.wait()
        return (spin.profile.end - spin.profile.start) / 1000

    def _start_spin(self, iterations: int) -> cl.Event | None:
        if self._spin is None:
            return None
        self._spin.bind({"result": self._result, "iterations": struct.pack("<i", iterations)})
        (event,) = self._spin.enqueue(watched=1)
        self._queue.flush()
        return event

    @staticmethod
    def _passes(stages: Sequence[Executable], count: int) -> cl.Event:
        *others, last = list(stages) * count
        for stage in others:
            stage.enqueue(watched=0)
        return last.enqueue(watched=1)[0]
