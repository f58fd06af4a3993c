"""A Plan's launches as OpenCL kernels, ready to be given buffers and enqueued."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyopencl as cl

from autotune.plan import Image, Launch, Variable
from autotune.runners.launching import eventless
from autotune.runners.programs import build

#: What a Plan's names stand for: a buffer, or the bytes of a variable.
Bindings = Mapping[str, cl.MemoryObjectHolder | bytes]
Sizes = tuple[int, ...]

CHANNEL_ORDERS = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}
CHANNEL_TYPES = {2: cl.channel_type.HALF_FLOAT, 4: cl.channel_type.FLOAT}


class Executable:
    """Not safe to share between threads: its kernels keep their arguments."""

    def __init__(self, queue: cl.CommandQueue, launches: Sequence[Launch]) -> None:
        self._queue = queue
        self._launches: list[tuple[Callable[[], int], cl.Kernel, tuple[Sizes, Sizes]]] = []
        self._countdown = range(len(launches), 0, -1)
        self._buffers: list[tuple[cl.Kernel, int, str]] = []
        self._variables: list[tuple[cl.Kernel, int, str]] = []
        self._values: list[object] = []
        self._images: list[tuple[cl.Kernel, int, Image]] = []
        self._held: list[cl.MemoryObjectHolder] = []  # A kernel does not keep its arguments alive.
        for launch in launches:
            kernel = cl.Kernel(build(queue.context, queue.device, launch.program), launch.kernel)
            sizes = launch.global_size, launch.items
            self._launches.append((eventless(queue, kernel, *sizes), kernel, sizes))
            for index, argument in enumerate(launch.arguments):
                if isinstance(argument, bytes):
                    kernel.set_arg(index, argument)
                elif isinstance(argument, Image):
                    self._images.append((kernel, index, argument))
                elif isinstance(argument, Variable):
                    self._variables.append((kernel, index, argument.name))
                else:
                    self._buffers.append((kernel, index, argument))

    def __len__(self) -> int:
        return len(self._launches)

    def bind(self, bindings: Bindings, wait_for: Sequence[cl.Event] | None = None) -> None:
        for kernel, index, name in self._buffers:
            kernel.set_arg(index, bindings[name])
        # PyOpenCL takes ten times as long over a value as over a buffer, so values are set only when they change.
        if (values := [bindings[name] for _, _, name in self._variables]) != self._values:
            for kernel, index, name in self._variables:
                kernel.set_arg(index, bindings[name])
            self._values = [*values]
        self._held.clear()
        for kernel, index, image in self._images:
            view = self._view(image, bindings[image.buffer], wait_for)
            self._held.append(view)
            kernel.set_arg(index, view)

    def enqueue(self, *, watched: int, wait_for: Sequence[cl.Event] | None = None) -> list[cl.Event]:
        """Gives the events of the last `watched` launches. The others cost the device less without one."""
        events = []
        for remaining, (eventless_launch, kernel, sizes) in zip(self._countdown, self._launches, strict=True):
            # If the launch fails, PyOpenCL tries it again and raises the error.
            if remaining <= watched or wait_for or eventless_launch() != cl.status_code.SUCCESS:
                events.append(cl.enqueue_nd_range_kernel(self._queue, kernel, *sizes, None, wait_for))
                wait_for = None
        return events[len(events) - min(watched, len(events)) :]

    def _view(self, image: Image, buffer: Any, wait_for: Sequence[cl.Event] | None) -> cl.Image:
        if buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT):  # Not every driver lays an image over a sub-buffer.
            part, buffer = buffer, cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, buffer.size)
            cl.enqueue_copy(self._queue, buffer, part, wait_for=wait_for)
        self._held.append(buffer)
        texel = cl.ImageFormat(CHANNEL_ORDERS[image.lanes], CHANNEL_TYPES[image.lane_bytes])
        return cl.create_image(self._queue.context, cl.mem_flags.READ_ONLY, texel, (image.texels,), buffer=buffer)
