"""A Plan's launches as OpenCL kernels, ready to be given buffers and enqueued."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyopencl as cl

from autotune.plan import Image, Launch, Variable
from autotune.runners.programs import build

#: What a Plan's names stand for: a buffer, or the bytes of a variable.
Bindings = Mapping[str, cl.MemoryObjectHolder | bytes]

CHANNEL_ORDERS = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}
CHANNEL_TYPES = {2: cl.channel_type.HALF_FLOAT, 4: cl.channel_type.FLOAT}


class Executable:
    """Not safe to share between threads: its kernels keep their arguments."""

    def __init__(self, queue: cl.CommandQueue, launches: Sequence[Launch]) -> None:
        self._queue = queue
        self._launches: list[tuple[cl.Kernel, tuple[int, ...], tuple[int, ...]]] = []
        self._named: list[tuple[cl.Kernel, int, str]] = []
        self._images: list[tuple[cl.Kernel, int, Image]] = []
        self._held: list[cl.MemoryObjectHolder] = []  # A kernel does not keep its arguments alive.
        for launch in launches:
            kernel = cl.Kernel(build(queue.context, queue.device, launch.program), launch.kernel)
            self._launches.append((kernel, launch.global_size, launch.items))
            for index, argument in enumerate(launch.arguments):
                if isinstance(argument, bytes):
                    kernel.set_arg(index, argument)
                elif isinstance(argument, Image):
                    self._images.append((kernel, index, argument))
                else:
                    name = argument.name if isinstance(argument, Variable) else argument
                    self._named.append((kernel, index, name))

    def __len__(self) -> int:
        return len(self._launches)

    def bind(self, bindings: Bindings, wait_for: Sequence[cl.Event] | None = None) -> None:
        for kernel, index, name in self._named:
            kernel.set_arg(index, bindings[name])
        self._held.clear()
        for kernel, index, image in self._images:
            view = self._view(image, bindings[image.buffer], wait_for)
            self._held.append(view)
            kernel.set_arg(index, view)

    def enqueue(self, wait_for: Sequence[cl.Event] | None = None) -> list[cl.Event]:
        events = []
        for kernel, global_size, local_size in self._launches:
            events.append(cl.enqueue_nd_range_kernel(self._queue, kernel, global_size, local_size, None, wait_for))
            wait_for = None
        return events

    def _view(self, image: Image, buffer: Any, wait_for: Sequence[cl.Event] | None) -> cl.Image:
        if buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT):  # Not every driver lays an image over a sub-buffer.
            part, buffer = buffer, cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, buffer.size)
            cl.enqueue_copy(self._queue, buffer, part, wait_for=wait_for)
        self._held.append(buffer)
        texel = cl.ImageFormat(CHANNEL_ORDERS[image.lanes], CHANNEL_TYPES[image.lane_bytes])
        return cl.create_image(self._queue.context, cl.mem_flags.READ_ONLY, texel, (image.texels,), buffer=buffer)
