"""The runner that uses a CUDA stream, so that a Plan can be checked in the very way that it will be launched."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from autotune.plans.plan import Plan
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.executable import Executable, check_launchable
from autotune.runners.cuda.gpu import Gpu
from autotune.runners.cuda.memory import Memory
from autotune.runners.cuda.stopwatch import Stopwatch
from autotune.runners.opencl.runner import GUARD, GUARD_BYTES, POISON

GUARD_BAND = GUARD * (GUARD_BYTES // len(GUARD))


class GuardedBuffer:
    """`size` bytes of NaNs between two guard bands."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self._gpu, self.size, self.memory = gpu, size, Memory(gpu, size + 2 * GUARD_BYTES)
        self.address, self.bands = self.memory.address + GUARD_BYTES, (-GUARD_BYTES, size)
        self.poison()
        for band in self.bands:
            self.write(band, GUARD_BAND)

    def poison(self) -> None:
        with self._gpu.current():
            checked(cuda.cuMemsetD8Async(self.address, POISON[0], self.size, self._gpu.stream))

    def write(self, offset: int, data: bytes) -> None:
        self.memory.write({GUARD_BYTES + offset: data})

    def read(self, offset: int, size: int) -> bytes:
        self.memory.read(GUARD_BYTES + offset, data := bytearray(size))
        return bytes(data)


@dataclass(frozen=True)
class Loaded:
    buffers: dict[str, GuardedBuffer]
    prepare: Callable[[], None]
    call: Callable[[], None]


class CudaRunner:
    """A `Runner` on a card's own stream."""

    def __init__(self, gpu: Gpu) -> None:
        self.wall_clock = False
        self._gpu, self._stopwatch = gpu, Stopwatch(gpu, gpu.stream)
        self._buffers: dict[str, GuardedBuffer] = {}
        self._plans: dict[str, Loaded] = {}

    def allocate(self, name: str, size: int) -> None:
        self._buffers[name] = GuardedBuffer(self._gpu, size)

    def poison(self, name: str) -> None:
        self._buffers[name].poison()

    def write(self, name: str, data: bytes) -> None:
        self._buffers[name].write(0, data)

    def load(self, name: str, plan: Plan, buffers: Mapping[str, str], variables: Mapping[str, bytes]) -> None:
        self._plans.pop(name, None)
        check_launchable(plan)
        storage = {}
        for buffer in plan.buffers:
            external = buffer.role.external
            storage[buffer.name] = (
                self._buffers[buffers[buffer.name]] if external else GuardedBuffer(self._gpu, buffer.size)
            )
            if buffer.data:
                storage[buffer.name].write(0, buffer.data)
        addresses = {key: guarded.address for key, guarded in storage.items()}
        prepare, call = (
            partial(Executable(self._gpu, launches, addresses, variables).enqueue, self._gpu.stream)
            for launches in (plan.prepare, plan.launches)
        )
        self._plans[name] = Loaded(storage, prepare, call)

    def release(self, *names: str) -> None:
        for name in names:
            self._plans.pop(name, None)
            self._buffers.pop(name, None)

    def run(self, name: str) -> tuple[float, float]:
        loaded = self._plans[name]
        return self._stopwatch.once(loaded.prepare), self._stopwatch.once(loaded.call)

    def time(self, names: Sequence[str], *, samples: int, repeats: int, prepare: bool = False) -> list[float]:
        def one_pass() -> None:
            for name in names:
                if prepare:
                    self._plans[name].prepare()
                self._plans[name].call()

        return self._stopwatch.time(one_pass, samples=samples, repeats=repeats)

    def read(self, name: str, offsets: Sequence[int], size: int) -> bytes:
        return b"".join(self._buffers[name].read(offset, size) for offset in offsets)

    def overruns(self, name: str) -> list[str]:
        return [
            key
            for key, guarded in self._plans[name].buffers.items()
            if any(guarded.read(band, GUARD_BYTES) != GUARD_BAND for band in guarded.bands)
        ]
