"""A card's memory, straight from the CUDA driver. No framework's allocator can reuse it while a graph needs it."""

import ctypes
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms.builder import round_up
from autotune.plans.outcome import Failure
from autotune.plans.plan import Buffer
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.gpu import Gpu

#: OpenCL aligns every buffer at least to its widest type, and the kernels count on that.
ALIGNMENT = 128
#: The smallest and the largest allocation that a `Recycler` keeps.
MIN_RECYCLED, MAX_RECYCLED = 2**18, 2**27


class Memory:
    """An allocation that lasts as long as this object, and until the work that was queued before then has ended."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        with gpu.current():
            self.address = int(checked(cuda.cuMemAlloc(max(size, 1))))
        self._gpu, self.size = gpu, size
        weakref.finalize(self, _free, gpu, self.address).atexit = False

    def write(self, pieces: Mapping[int, Any]) -> None:
        """Copies each contiguous piece of the host's memory to its offset, and waits for the card's own stream."""
        with self._gpu.current():
            for offset, data in pieces.items():
                size = memoryview(data).nbytes
                checked(cuda.cuMemcpyHtoDAsync(self.address + offset, data, size, self._gpu.stream))
        self._gpu.wait(self._gpu.stream)

    def read(self, pieces: Iterable[tuple[int, Any]]) -> None:
        """Fills each contiguous piece of the host's memory from its offset, after the work of the card's own stream."""
        with self._gpu.current():
            for offset, into in pieces:
                checked(cuda.cuMemcpyDtoHAsync(into, self.address + offset, memoryview(into).nbytes, self._gpu.stream))
        self._gpu.wait(self._gpu.stream)


class Recycler:
    """Memory for short uses on the card's own stream, in sizes that are powers of two.

    The driver is slow to allocate and to free, and holds a lock meanwhile that all processes on the card share.
    """

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._spare = gpu, defaultdict[int, list[Memory]](list)

    def lend(self, size: int, borrower: object) -> Memory:
        """At least `size` bytes, which may be lent again once the borrower is gone."""
        try:
            if size > MAX_RECYCLED:
                return Memory(self._gpu, size)
            spare = self._spare[rounded := max(MIN_RECYCLED, 1 << (size - 1).bit_length())]
            memory = spare.pop() if spare else Memory(self._gpu, rounded)
        except Failure:  # The card may be full of spare memory.
            for spare in self._spare.values():
                spare.clear()
            return Memory(self._gpu, size)
        weakref.finalize(borrower, spare.append, memory).atexit = False
        return memory


def _free(gpu: Gpu, address: int) -> None:
    with gpu.current():
        cuda.cuMemFree(address)


def pinned(gpu: Gpu, size: int) -> NDArray[np.uint8]:
    """Memory of the host that the card copies from and to by itself, several times as fast as any other."""
    with gpu.current():
        address = int(checked(cuda.cuMemHostAlloc(size, 0)))
    memory: Any = (ctypes.c_char * size).from_address(address)
    weakref.finalize(memory, _unpin, gpu, address).atexit = False
    return np.frombuffer(memory, np.uint8)


def _unpin(gpu: Gpu, address: int) -> None:
    with gpu.current():
        cuda.cuMemFreeHost(address)


class Layout:
    """Buffers placed one after another in an allocation. One that has a region lies inside its arena."""

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self.offsets: dict[str, int] = {}
        self.size = 0
        for buffer in buffers:
            if buffer.region:
                self.offsets[buffer.name] = self.offsets[buffer.region.arena] + buffer.region.offset
            else:
                self.offsets[buffer.name], self.size = self.size, self.size + round_up(buffer.size, ALIGNMENT)

    def at(self, address: int) -> dict[str, int]:
        """Each buffer's address, in an allocation that starts there."""
        return {name: address + offset for name, offset in self.offsets.items()}
