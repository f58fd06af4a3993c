"""What the library keeps for each command queue: kernels, and scratch that all layers share."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

import pyopencl as cl

from autotune.devices import Device, device_of
from autotune.errors import InputError
from autotune.plan import Plan, Role
from autotune.runners.executable import Bindings, Executable

MAX_LANES, MAX_PLANS = 16, 256


@dataclass(frozen=True)
class Kernels:
    """A Plan, loaded on one lane."""

    plan: Plan
    prepare: Executable
    call: Executable
    #: Its constant and zeroed buffers.
    own: Bindings
    #: The name and size of each scratch buffer.
    scratch: tuple[tuple[str, int], ...]


class Lane:
    """A queue runs its launches in order, so layers can share scratch while `lock` keeps each call together."""

    def __init__(self, queue: cl.CommandQueue, *, private: bool = False) -> None:
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise InputError("the array's queue runs out of order; use an in-order queue")
        self.queue, self.context, self.device = queue, queue.context, device_of(queue.device)
        #: Whether the context is ours rather than the caller's.
        self.private = private
        self.lock = threading.RLock()
        self.kernels = lru_cache(maxsize=MAX_PLANS)(self._load)
        self._shared: dict[str, tuple[cl.Buffer, int]] = {}

    def allocate(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)

    def shared(self, name: str, size: int) -> cl.Buffer:
        """A buffer that is the caller's while it holds the lock. Each grows to the largest size asked for."""
        held = self._shared.get(name)
        if held is None or held[1] < size:
            held = self._shared[name] = self.allocate(size), size
        return held[0]

    def enqueue(
        self, kernels: Kernels, stage: Executable, bindings: Bindings, after: Iterable[cl.Event], *, watched: int
    ) -> list[cl.Event]:
        """See `Executable.enqueue`. The caller holds the lock."""
        # This queue's own events come first anyway, and a driver charges for each one that it is given.
        wait_for = [event for event in after if event.get_info(cl.event_info.COMMAND_QUEUE) != self.queue] or None
        scratch = {name: self.shared(name, size) for name, size in kernels.scratch}
        stage.bind({**kernels.own, **scratch, **bindings}, wait_for)
        return stage.enqueue(watched=watched, wait_for=wait_for)

    def _load(self, plan: Plan) -> Kernels:
        # Filled as they are made, since a write would have to wait for the queue.
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        own = {
            buffer.name: cl.Buffer(self.context, flags, hostbuf=buffer.contents)
            for buffer in plan.buffers
            if buffer.contents
        }
        scratch = tuple((buffer.name, buffer.size) for buffer in plan.buffers if buffer.role == Role.SCRATCH)
        return Kernels(plan, Executable(self.queue, plan.prepare), Executable(self.queue, plan.launches), own, scratch)


@lru_cache(maxsize=MAX_LANES)
def lane_of(queue: cl.CommandQueue) -> Lane:
    return Lane(queue)


@cache
def host_lane(device: Device) -> Lane:
    """The lane that serves NumPy arrays."""
    context = cl.Context([device.opencl])
    return Lane(cl.CommandQueue(context), private=True)
