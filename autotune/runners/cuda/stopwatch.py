"""Times work on a CUDA stream without the host's overhead, by queueing it behind a spin kernel."""

import itertools
import struct
from collections.abc import Callable
from typing import Any

from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.executable import Executable
from autotune.runners.cuda.gpu import Gpu
from autotune.runners.cuda.memory import Memory
from autotune.runners.opencl.stopwatch import spin_lengths, spinning


class Stopwatch:
    def __init__(self, gpu: Gpu, stream: int) -> None:
        self._gpu, self._stream, self._spin_result = gpu, stream, Memory(gpu, 4)

    def once(self, work: Callable[[], object]) -> float:
        """The microseconds of what `work` enqueues, with any time for which the device waits for the host."""
        with self._gpu.current():
            start = self._event()
            work()
            return _intervals_us([start, self._event()])[0]

    def time(self, work: Callable[[], object], *, samples: int, repeats: int) -> list[float]:
        """Each sample is the mean of `repeats` calls of `work`, which may enqueue anything on the stream."""
        work()  # A library may search for its algorithm in its first call.
        with self._gpu.current():
            for iterations in spin_lengths(2 * (1 + samples * repeats)):
                self._spin(iterations)
                work()
                events = [self._event()]
                for _ in range(samples):
                    for _ in range(repeats):
                        work()
                    events.append(self._event())
                in_time = cuda.cuEventQuery(events[0])[0] == cuda.CUresult.CUDA_ERROR_NOT_READY
                intervals = _intervals_us(events)
                if in_time:
                    break
        return [interval / repeats for interval in intervals]

    def _spin(self, iterations: int) -> None:
        plan = spinning(struct.pack("<i", iterations))
        Executable(self._gpu, plan.launches, {plan.buffers[0].name: self._spin_result.address}).enqueue(self._stream)

    def _event(self) -> Any:
        event = checked(cuda.cuEventCreate(0))
        checked(cuda.cuEventRecord(event, self._stream))
        return event


def _intervals_us(events: list[Any]) -> list[float]:
    """Waits for the events, and destroys them."""
    try:
        checked(cuda.cuEventSynchronize(events[-1]))
        return [1000 * checked(cuda.cuEventElapsedTime(*pair)) for pair in itertools.pairwise(events)]
    finally:
        for event in events:
            cuda.cuEventDestroy(event)
