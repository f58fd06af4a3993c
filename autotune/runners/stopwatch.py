"""Times launches on the device, with the host out of the way."""

import itertools
import struct
from collections.abc import Sequence

import pyopencl as cl

from autotune.algorithms import sources
from autotune.plan import Launch, Variable
from autotune.runners.executable import Executable

#: The host takes longer to enqueue a short kernel than a GPU takes to run it. So the launches wait behind a
#: kernel that spins until they are all queued. This is the first guess at its turns for each launch.
TURNS_PER_LAUNCH = 10_000
ATTEMPTS = 4


class Stopwatch:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        # On a CPU the spinning would take a core from the host, and launches are slow anyway.
        self._gate = None
        if not queue.device.type & cl.device_type.CPU:
            spin = Launch(sources.program("spin.cl", {}), "spin", (1,), (1,), ("result", Variable("turns")))
            self._gate = Executable(queue, [spin])
            self._result = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4)

    def time(self, stages: Sequence[Executable], *, samples: int, repeats: int) -> list[float]:
        """Samples run from the end of one pass to the end of another, so they count the gaps between launches."""
        launches = sum(map(len, stages)) * (1 + samples * repeats)
        for attempt in range(ATTEMPTS):
            gate = self._close_gate(launches * TURNS_PER_LAUNCH * 2**attempt)
            ends = [self._passes(stages, count) for count in (1, *[repeats] * samples)]
            in_time = gate is None or gate.command_execution_status != cl.command_execution_status.COMPLETE
            self._queue.finish()
            if in_time:
                break
        clock = [event.profile.end for event in ends]
        return [(end - start) / 1000 / repeats for start, end in itertools.pairwise(clock)]

    def _close_gate(self, turns: int) -> cl.Event | None:
        if self._gate is None:
            return None
        self._gate.bind({"result": self._result, "turns": struct.pack("<i", min(turns, 2**28))})
        (event,) = self._gate.enqueue(watched=1)
        self._queue.flush()
        return event

    @staticmethod
    def _passes(stages: Sequence[Executable], count: int) -> cl.Event:
        *others, last = list(stages) * count
        for stage in others:
            stage.enqueue(watched=0)
        return last.enqueue(watched=1)[0]
