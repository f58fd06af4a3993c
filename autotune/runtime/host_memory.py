"""The host's side of a call with NumPy arrays: memory for the results, and copies through pinned memory."""

import math
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from autotune.algorithms.builder import round_up
from autotune.common.threads import cores, submit

Bytes = NDArray[np.uint8]
#: A buffer or an address on the device.
Remote = TypeVar("Remote")

#: Integrated GPUs work in the host's memory only from the start of a page.
PAGE = 4096
#: Smaller arrays are neither recycled nor staged, which would cost more than it saves.
LARGE = 2**20
#: The most results whose memory is kept for later calls, and the largest such.
MAX_RECYCLED, MAX_RECYCLED_BYTES = 8, 2**27
#: A copy is cut into chunks, one for each thread at a time. The pinned memory holds a window of them.
CHUNK, WINDOW, MAX_THREADS = 2**21, 2**26, 8

_recycled: deque[Bytes] = deque(maxlen=MAX_RECYCLED)


def result_array(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array. A large one starts on a page, in the memory of an earlier result that is gone.

    The first write to new memory takes several times as long as a copy from the device does.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < LARGE:
        return np.empty(shape, dtype)
    block = _reused(size)
    # NumPy makes every view of this array refer to it, since its own base is no array.
    whole = np.frombuffer(block[:size].data, np.uint8)
    if size <= MAX_RECYCLED_BYTES:
        weakref.finalize(whole, _recycled.append, block).atexit = False
    return whole.view(dtype).reshape(shape)


def _reused(size: int) -> Bytes:
    with suppress(IndexError):  # Another thread took the last one.
        for _ in range(len(_recycled)):
            if size <= (block := _recycled.popleft()).size <= 2 * size:
                return block
            _recycled.append(block)
    block = np.empty(size + PAGE, np.uint8)
    return block[-block.ctypes.data % PAGE :]


def bytes_of(array: NDArray[Any]) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Staging(ABC, Generic[Remote]):
    """Copies through pinned memory. Threads move chunks in and out of that while the device takes the others.

    Its copies are in the order of one queue, whose lock is held.
    """

    def __init__(self) -> None:
        self._pinned: Bytes = np.empty(0, np.uint8)

    def upload(self, target: Remote, data: Bytes) -> None:
        """Returns once `data` may be changed, which can be before the device has it."""
        if data.size < LARGE:
            self._write(target, 0, data)
            self._wait()
            return
        for chunks in self._windows(data):
            with _copying() as copy:
                for done, (offset, _, staged) in zip(
                    [copy(staged, own) for _, own, staged in chunks], chunks, strict=True
                ):
                    done.result()
                    self._write(target, offset, staged)

    def download(self, data: Bytes, source: Remote) -> None:
        if data.size < LARGE:
            self._read(data, source, 0)
            return
        for chunks in self._windows(data):
            with _copying() as copy:
                for offset, own, staged in chunks:
                    self._read(staged, source, offset)
                    copy(own, staged)

    def _windows(self, data: Bytes) -> Iterator[list[tuple[int, Bytes, Bytes]]]:
        """For each window, once the pinned memory is free: the offset of each chunk, the chunk, and its place there."""
        for start in range(0, data.size, WINDOW):
            self._wait()
            window = data[start : start + WINDOW]
            if self._pinned.size < window.size:
                self._pinned = self._pin(round_up(window.size, CHUNK))
            staged = self._pinned[: window.size]
            yield [
                (start + at, window[at : at + CHUNK], staged[at : at + CHUNK]) for at in range(0, window.size, CHUNK)
            ]

    @abstractmethod
    def _pin(self, size: int) -> Bytes: ...

    @abstractmethod
    def _write(self, target: Remote, offset: int, data: Bytes) -> None:
        """Enqueues a copy to the device."""

    @abstractmethod
    def _read(self, data: Bytes, source: Remote, offset: int) -> None:
        """Copies from the device, and waits for that."""

    @abstractmethod
    def _wait(self) -> None: ...


@contextmanager
def _copying() -> Iterator[Callable[[Bytes, Bytes], futures.Future[None]]]:
    """A function that starts a copy on the host. All have ended after the block, even after an interrupt."""
    copies: list[futures.Future[None]] = []

    def copy(target: Bytes, source: Bytes) -> futures.Future[None]:
        copies.append(submit(_threads(), np.copyto, target, source))
        return copies[-1]

    try:
        yield copy
    finally:
        futures.wait(copies)


@cache
def _threads() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(min(cores(), MAX_THREADS), "autotune-copy")
