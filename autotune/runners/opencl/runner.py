"""The runner that uses OpenCL in this process."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyopencl as cl

from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan, Program, Texture
from autotune.runners.opencl import programs
from autotune.runners.opencl.executable import Executable, create_texture, is_aligned
from autotune.runners.opencl.replay_probe import replay_speedup
from autotune.runners.opencl.stopwatch import Stopwatch, wall_us

GUARD_BYTES = 4096
#: NVIDIA's driver faults on a fill of several GiB, so the rest of a buffer is copied from its first part.
MAX_FILL = 2**30
#: Two different patterns that are NaN both as halves and as floats.
POISON, GUARD = b"\xff", b"\xfe\x7f"

OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)


class GuardedBuffer:
    """A buffer full of NaNs, between two bands that nothing should write to."""

    def __init__(self, queue: cl.CommandQueue, size: int, guard: int) -> None:
        self._queue, self._size, self._guard = queue, size, guard
        self._whole = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size + 2 * guard)
        self._bands = (0, guard + size) if guard else ()
        self.memory = self._whole.get_sub_region(guard, size) if guard else self._whole
        for offset in self._bands:
            cl.enqueue_copy(queue, self._whole, GUARD * (guard // len(GUARD)), dst_offset=offset)
        self.poison()

    def poison(self) -> None:
        pattern = POISON * (1 if self._size % 4 else 4)
        start, whole = self._guard, self._whole
        cl.enqueue_fill_buffer(self._queue, whole, pattern, start, min(self._size, MAX_FILL))
        for done in range(MAX_FILL, self._size, MAX_FILL):
            count = min(self._size - done, MAX_FILL)
            cl.enqueue_copy(self._queue, whole, whole, byte_count=count, src_offset=start, dst_offset=start + done)

    def part(self, offset: int, size: int) -> "Unguarded":
        """A sub-buffer. Its neighbours are other parts, so only the bands of the whole buffer guard it."""
        return Unguarded(self._whole.get_sub_region(self._guard + offset, size))

    def intact(self) -> bool:
        bands = _read(self._queue, self._whole, self._bands, self._guard)
        return bands == GUARD * (len(bands) // len(GUARD))


@dataclass(frozen=True)
class Unguarded:
    """A 2-D image or a part of an arena, which can have no guard bands."""

    memory: cl.Buffer | cl.Image

    def intact(self) -> bool:
        return True


def poisoned_image(queue: cl.CommandQueue, texture: Texture) -> Unguarded:
    image, nans = create_texture(queue.context, texture), np.full(4, np.nan, np.float32)
    cl.enqueue_fill_image(queue, image, nans, (0, 0), (texture.width, texture.height))
    return Unguarded(image)


@dataclass(frozen=True)
class Loaded:
    buffers: dict[str, GuardedBuffer | Unguarded]
    prepare: Executable
    call: Executable


class LocalRunner:
    """A `Runner` in this process. Turn `guards` off for a simulator: guard bands would hide bad accesses from it."""

    def __init__(self, context: cl.Context, device: cl.Device, *, guards: bool = True) -> None:
        self.wall_clock = False
        self._context = context  # On Intel's runtime, a queue does not keep its context alive.
        self._queue = cl.CommandQueue(context, device, cl.command_queue_properties.PROFILING_ENABLE)
        self._guard = max(GUARD_BYTES, device.mem_base_addr_align // 8) if guards else 0
        self._buffers: dict[str, GuardedBuffer] = {}
        self._plans: dict[str, Loaded] = {}

    def build(self, program: Program) -> None:
        """Builds a program into the cache on disk, for whichever process loads it."""
        programs.build(self._context, self._queue.device, program)

    def replay_speedup(self) -> float:
        with _failing_as(Status.CRASHED):
            return replay_speedup(self._context, self._queue.device)

    def allocate(self, name: str, size: int) -> None:
        with _failing_as(Status.INTERRUPTED):
            self._buffers[name] = GuardedBuffer(self._queue, size, self._guard)

    def poison(self, name: str) -> None:
        with _failing_as(Status.INTERRUPTED):
            self._buffers[name].poison()

    def write(self, name: str, data: bytes) -> None:
        with _failing_as(Status.CRASHED):
            cl.enqueue_copy(self._queue, self._buffers[name].memory, data)

    def load(self, name: str, plan: Plan, buffers: Mapping[str, str], variables: Mapping[str, bytes]) -> None:
        self._plans.pop(name, None)
        with _failing_as(Status.INVALID):
            prepare, call = Executable(self._queue, plan.prepare), Executable(self._queue, plan.launches)
            storage: dict[str, GuardedBuffer | Unguarded] = {}
            viewed = plan.viewed
            for buffer in plan.buffers:
                if buffer.role.external:
                    storage[buffer.name] = self._buffers[buffers[buffer.name]]
                elif buffer.texture:
                    storage[buffer.name] = poisoned_image(self._queue, buffer.texture)
                elif buffer.region and is_aligned(buffer.region.offset, self._queue.device):
                    arena = storage[buffer.region.arena]
                    assert isinstance(arena, GuardedBuffer)
                    storage[buffer.name] = arena.part(buffer.region.offset, buffer.size)
                else:
                    # With guard bands its view would be of a copy, which misses what the launches write.
                    guard = 0 if buffer.name in viewed else self._guard
                    storage[buffer.name] = own = GuardedBuffer(self._queue, buffer.size, guard)
                    if buffer.data:
                        cl.enqueue_copy(self._queue, own.memory, buffer.data)
            for stage in (prepare, call):
                stage.bind({**variables, **{key: guarded.memory for key, guarded in storage.items()}})
        self._plans[name] = Loaded(storage, prepare, call)

    def release(self, *names: str) -> None:
        for name in names:
            self._plans.pop(name, None)
            self._buffers.pop(name, None)

    def run(self, name: str) -> tuple[float, float]:
        loaded = self._plans[name]
        with _failing_as(Status.CRASHED):
            if self.wall_clock:
                return wall_us(self._queue, [loaded.prepare]), wall_us(self._queue, [loaded.call])
            try:
                with _failing_as(Status.INVALID):
                    stages = [stage.enqueue(watched=len(stage)) for stage in (loaded.prepare, loaded.call)]
            finally:
                self._queue.finish()
            # With several threads, NVIDIA's driver can return from `finish` before an event has its times.
            for event in itertools.chain(*stages):
                event.wait()
            prepare, call = (sum(e.profile.end - e.profile.start for e in events) / 1000 for events in stages)
        return prepare, call

    def time(self, names: Sequence[str], *, samples: int, repeats: int, prepare: bool = False) -> list[float]:
        plans = [self._plans[name] for name in names]
        stages = [stage for plan in plans for stage in ([plan.prepare, plan.call] if prepare else [plan.call])]
        with _failing_as(Status.CRASHED):
            if self.wall_clock:
                return [wall_us(self._queue, stages, count) for count in (1, *[repeats] * samples)][1:]
            return self._stopwatch.time(stages, samples=samples, repeats=repeats)

    def read(self, name: str, offsets: Sequence[int], size: int) -> bytes:
        with _failing_as(Status.CRASHED):
            return _read(self._queue, self._buffers[name].memory, offsets, size)

    def overruns(self, name: str) -> list[str]:
        with _failing_as(Status.CRASHED):
            return [key for key, guarded in self._plans[name].buffers.items() if not guarded.intact()]

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(self._queue)


def _read(queue: cl.CommandQueue, memory: cl.Buffer, offsets: Sequence[int], size: int) -> bytes:
    pieces = np.empty((len(offsets), size), np.uint8)
    copies = [
        cl.enqueue_copy(queue, piece, memory, src_offset=offset, is_blocking=False)
        for piece, offset in zip(pieces, offsets, strict=True)
    ]
    if copies:
        cl.wait_for_events(copies)
    return pieces.tobytes()


@contextlib.contextmanager
def _failing_as(status: Status) -> Iterator[None]:
    """Reports an OpenCL error as a `Failure` with this status."""
    try:
        yield
    except cl.Error as error:
        # Another program may be holding the memory, so running out of it says nothing about a Plan.
        raise Failure(Status.INTERRUPTED if error.code in OUT_OF_MEMORY else status, str(error)) from None
