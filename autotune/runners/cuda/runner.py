"""The runner that uses a CUDA stream, so that a Plan can be checked in the very way that it will be launched."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.executable import Executable, check_launchable
from autotune.runners.cuda.gpu import Gpu
from autotune.runners.cuda.stopwatch import Stopwatch
from autotune.runners.opencl.runner import GUARD, GUARD_BYTES, POISON

GUARD_BAND = GUARD * (GUARD_BYTES // len(GUARD))


class Allocation(Protocol):
    """Aligned device memory that lasts as long as this object, such as a PyTorch tensor."""

    def data_ptr(self) -> int: ...


@dataclass(frozen=True)
class GuardedBuffer:
    """`size` bytes between two guard bands."""

    whole: Allocation
    size: int

    @property
    def address(self) -> int:
        return self.whole.data_ptr() + GUARD_BYTES

    @property
    def bands(self) -> tuple[int, int]:
        return self.address - GUARD_BYTES, self.address + self.size


@dataclass(frozen=True)
class Loaded:
    buffers: dict[str, GuardedBuffer]
    prepare: Callable[[], None]
    call: Callable[[], None]


class CudaRunner:
    """A `Runner` on the caller's stream and memory. `allocate` takes a size, and may raise `MemoryError`."""

    def __init__(self, gpu: Gpu, stream: int, allocate: Callable[[int], Allocation]) -> None:
        self.wall_clock = False
        self._gpu, self._stream, self._allocate = gpu, stream, allocate
        self._spin_result = allocate(4)
        self.stopwatch = Stopwatch(gpu, stream, self._spin_result.data_ptr())
        self._buffers: dict[str, GuardedBuffer] = {}
        self._plans: dict[str, Loaded] = {}

    def allocate(self, name: str, size: int) -> None:
        self._buffers[name] = self._guarded(size)

    def poison(self, name: str) -> None:
        self._poison(self._buffers[name])

    def write(self, name: str, data: bytes) -> None:
        self._write(self._buffers[name].address, data)

    def load(self, name: str, plan: Plan, buffers: Mapping[str, str], variables: Mapping[str, bytes]) -> None:
        self._plans.pop(name, None)
        check_launchable(plan)
        storage = {}
        for buffer in plan.buffers:
            external = buffer.role.external
            storage[buffer.name] = self._buffers[buffers[buffer.name]] if external else self._guarded(buffer.size)
            if buffer.data:
                self._write(storage[buffer.name].address, buffer.data)
        addresses = [guarded.address for guarded in storage.values()]
        prepare, call = (
            partial(Executable(self._gpu, launches, list(storage), variables).enqueue, self._stream, addresses)
            for launches in (plan.prepare, plan.launches)
        )
        self._plans[name] = Loaded(storage, prepare, call)

    def release(self, *names: str) -> None:
        for name in names:
            self._plans.pop(name, None)
            self._buffers.pop(name, None)

    def run(self, name: str) -> tuple[float, float]:
        loaded = self._plans[name]
        return self.stopwatch.once(loaded.prepare), self.stopwatch.once(loaded.call)

    def time(self, names: Sequence[str], *, samples: int, repeats: int, prepare: bool = False) -> list[float]:
        def one_pass() -> None:
            for name in names:
                if prepare:
                    self._plans[name].prepare()
                self._plans[name].call()

        return self.stopwatch.time(one_pass, samples=samples, repeats=repeats)

    def read(self, name: str, offsets: Sequence[int], size: int) -> bytes:
        return b"".join(self._read(self._buffers[name].address + offset, size) for offset in offsets)

    def overruns(self, name: str) -> list[str]:
        return [
            key
            for key, guarded in self._plans[name].buffers.items()
            if any(self._read(band, GUARD_BYTES) != GUARD_BAND for band in guarded.bands)
        ]

    def _guarded(self, size: int) -> GuardedBuffer:
        try:
            guarded = GuardedBuffer(self._allocate(size + 2 * GUARD_BYTES), size)
        except MemoryError:
            raise Failure(Status.INTERRUPTED, f"the device has no {size} bytes free") from None
        for band in guarded.bands:
            self._write(band, GUARD_BAND)
        self._poison(guarded)
        return guarded

    def _poison(self, guarded: GuardedBuffer) -> None:
        with self._gpu.current():
            checked(cuda.cuMemsetD8Async(guarded.address, POISON[0], guarded.size, self._stream))

    def _write(self, address: int, data: bytes) -> None:
        with self._gpu.current():
            checked(cuda.cuMemcpyHtoDAsync(address, data, len(data), self._stream))
            checked(cuda.cuStreamSynchronize(self._stream))

    def _read(self, address: int, size: int) -> bytes:
        data = bytearray(size)
        with self._gpu.current():
            checked(cuda.cuMemcpyDtoHAsync(data, address, size, self._stream))
            checked(cuda.cuStreamSynchronize(self._stream))
        return bytes(data)
