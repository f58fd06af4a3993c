"""The runner that uses a CUDA stream, so that a Plan can be checked in the very way that it will be launched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from autotune.plans.plan import Plan
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.executable import Executable, check_launchable
from autotune.runners.cuda.gpu import Gpu
from autotune.runners.cuda.memory import Recycler
from autotune.runners.cuda.stopwatch import Stopwatch
from autotune.runners.opencl.runner import GUARD, GUARD_BYTES, POISON

GUARD_BAND = GUARD * (GUARD_BYTES // len(GUARD))


class GuardedBuffer:
    """`size` bytes between two guard bands: `data`, and NaNs after it."""

    def __init__(self, gpu: Gpu, recycler: Recycler, size: int, data: bytes = b"") -> None:
        self._gpu, self._size, self._memory = gpu, size, recycler.lend(size + 2 * GUARD_BYTES, self)
        self.address = self._memory.address + GUARD_BYTES
        if len(data) == size:
            self._memory.write({0: GUARD_BAND + data + GUARD_BAND})
        else:
            self.poison()
            self._memory.write({0: GUARD_BAND + data, GUARD_BYTES + size: GUARD_BAND})

    def poison(self) -> None:
        with self._gpu.current():
            checked(cuda.cuMemsetD8Async(self.address, POISON[0], self._size, self._gpu.stream))

    def write(self, data: bytes) -> None:
        self._memory.write({GUARD_BYTES: data})

    def read(self, offsets: Sequence[int], size: int) -> bytes:
        self._memory.read(pieces := [(GUARD_BYTES + offset, bytearray(size)) for offset in offsets])
        return b"".join(piece for _, piece in pieces)

    def intact(self) -> bool:
        return self.read((-GUARD_BYTES, self._size), GUARD_BYTES) == 2 * GUARD_BAND


@dataclass(frozen=True)
class Loaded:
    buffers: dict[str, GuardedBuffer]
    prepare: Executable
    call: Executable


class CudaRunner:
    """A `Runner` on a card's own stream."""

    def __init__(self, gpu: Gpu) -> None:
        self.wall_clock = False
        self._gpu, self._stopwatch, self._recycler = gpu, Stopwatch(gpu, gpu.stream), Recycler(gpu)
        self._buffers: dict[str, GuardedBuffer] = {}
        self._plans: dict[str, Loaded] = {}

    def allocate(self, name: str, size: int) -> None:
        self._buffers[name] = GuardedBuffer(self._gpu, self._recycler, size)

    def poison(self, name: str) -> None:
        self._buffers[name].poison()

    def write(self, name: str, data: bytes) -> None:
        self._buffers[name].write(data)

    def load(self, name: str, plan: Plan, buffers: Mapping[str, str], variables: Mapping[str, bytes]) -> None:
        self._plans.pop(name, None)
        check_launchable(plan)
        storage = {
            one.name: self._buffers[buffers[one.name]]
            if one.role.external
            else GuardedBuffer(self._gpu, self._recycler, one.size, one.data)
            for one in plan.buffers
        }
        addresses = {key: guarded.address for key, guarded in storage.items()}
        prepare, call = (Executable(self._gpu, one, addresses, variables) for one in (plan.prepare, plan.launches))
        self._plans[name] = Loaded(storage, prepare, call)

    def release(self, *names: str) -> None:
        for name in names:
            self._plans.pop(name, None)
            self._buffers.pop(name, None)

    def run(self, name: str) -> tuple[float, float]:
        loaded = self._plans[name]
        return self._once(loaded.prepare), self._once(loaded.call)

    def time(self, names: Sequence[str], *, samples: int, repeats: int, prepare: bool = False) -> list[float]:
        def one_pass() -> None:
            for name in names:
                if prepare:
                    self._plans[name].prepare.enqueue(self._gpu.stream)
                self._plans[name].call.enqueue(self._gpu.stream)

        return self._stopwatch.time(one_pass, samples=samples, repeats=repeats)

    def read(self, name: str, offsets: Sequence[int], size: int) -> bytes:
        return self._buffers[name].read(offsets, size)

    def overruns(self, name: str) -> list[str]:
        return [key for key, guarded in self._plans[name].buffers.items() if not guarded.intact()]

    def _once(self, stage: Executable) -> float:
        return self._stopwatch.once(partial(stage.enqueue, self._gpu.stream)) if stage.kernels else 0.0
