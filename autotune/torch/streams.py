"""PyTorch's CUDA streams, graph capture and allocator, as the kernels use them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

#: It takes a shape, strides and a type. The first two must be plain tuples.
Allocator = Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Tensor]

_guards: Any = torch._C._dynamo.guards


def current_stream(device: torch.device) -> int:
    """Its handle. `torch.cuda.current_stream` takes longer than a launch."""
    stream: int = torch._C._cuda_getCurrentRawStream(device.index)
    return stream


def can_capture(device: torch.device) -> bool:
    return bool(device.type == "cuda")


def is_capturing(device: torch.device) -> bool:
    # The default stream, whose handle is 0, cannot be captured.
    return bool(can_capture(device) and current_stream(device) and torch.cuda.is_current_stream_capturing())


def allocator(device: torch.device) -> Allocator:
    """Where it can, it skips the dispatcher as Inductor's code does, which halves the time."""
    kind, index = device.type, device.index

    def empty(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        if kind == "cuda" and torch._C._cuda_getDevice() == index:
            return _guards._empty_strided_cuda(shape, strides, dtype)
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    return _guards._empty_strided_cpu if kind == "cpu" else empty


def allocate(device: torch.device, size: int) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, device=device)


def allocate_lasting(device: torch.device, size: int) -> Tensor:
    """Memory that outlives the call.

    While Inductor warms up a CUDA graph, it takes all that this thread allocates to be the graph's, and reuses it.
    """
    stream = torch.cuda.current_stream(device)

    def on_this_stream() -> Tensor:
        torch.cuda.set_stream(stream)
        return allocate(device, size)

    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(on_this_stream).result()


class SharedAcrossStreams:
    """Memory that the current stream has just been told to fill, and that any stream may go on to read."""

    def __init__(self, memory: Tensor) -> None:
        self.memory, self._filled = memory, torch.cuda.current_stream(memory.device).record_event()
        self.streams = {current_stream(memory.device)}

    def admit_current_stream(self) -> None:
        """Makes it wait, on the device, until the memory is filled, and the allocator wait for it in turn."""
        stream = torch.cuda.current_stream(self.memory.device)
        stream.wait_event(self._filled)
        self.memory.record_stream(stream)
        self.streams.add(stream.cuda_stream)


@contextmanager
def for_all_streams(devices: Iterable[torch.device]) -> Iterator[None]:
    """Work inside the block is complete when it ends. It is not recorded, even while a CUDA graph is being captured."""
    with ExitStack() as stack:
        for device in devices:
            if device.type == "cuda":
                if is_capturing(device):
                    stack.enter_context(_outside_capture(device))
                stack.callback(torch.cuda.current_stream(device).synchronize)
        yield


@contextmanager
def _outside_capture(device: torch.device) -> Iterator[None]:
    from autotune.runners.cuda.driver import checked, cuda

    mode = checked(cuda.cuThreadExchangeStreamCaptureMode(cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    try:
        # PyTorch hands out its streams in rotation, so the first may be the very one that is being captured.
        streams = (torch.cuda.Stream(device) for _ in range(2))
        with torch.cuda.stream(next(stream for stream in streams if stream != torch.cuda.current_stream(device))):
            yield
    finally:
        cuda.cuThreadExchangeStreamCaptureMode(mode)
