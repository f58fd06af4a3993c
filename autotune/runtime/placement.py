"""Which queue serves a call, given the `device` argument and the arrays."""

import pyopencl as cl

from autotune.common.errors import InputError
from autotune.devices import choose_device
from autotune.runtime import forks
from autotune.runtime.queues import QueueContext, host_queue_context, queue_context


class Placement:
    def __init__(self, device: int | str | None) -> None:
        self._device = device
        self._chosen = None if device is None else choose_device(device)

    def queue_context(self, queue: cl.CommandQueue | None) -> QueueContext:
        """`queue` is that of a device array, or None for arrays on the host."""
        if queue is None:
            self._chosen = self._chosen or choose_device()
            forks.check(self._chosen.opencl)
            return host_queue_context(self._chosen)
        if self._device is not None and self._chosen and self._chosen.opencl != queue.device:
            raise InputError(f"x is on {queue.device.name}, not on device {self._device!r}; leave device out")
        forks.check(queue.device)
        return queue_context(queue)
