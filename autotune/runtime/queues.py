"""What the library keeps for each command queue: kernels, and scratch that all layers share."""

import threading
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import pyopencl as cl

from autotune.common.errors import InputError
from autotune.devices import Device, device_of
from autotune.plans.plan import Buffer, Plan, Role
from autotune.runners.opencl.executable import Bindings, Executable, create_texture, is_aligned
from autotune.runners.opencl.platforms import shared_context

MAX_QUEUES, MAX_PLANS, MAX_EVENTS, MAX_IMAGES = 16, 256, 512, 32


class QueueContext:
    """A queue and the scratch that layers share on it. It runs in order, and `lock` keeps each call together."""

    def __init__(self, queue: cl.CommandQueue, *, private: bool = False) -> None:
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise InputError("the array's queue runs out of order; use an in-order queue")
        self.queue, self.opencl, self.device = queue, queue.context, device_of(queue.device)
        #: Whether the OpenCL context is ours rather than the caller's.
        self.private = private
        self.lock = threading.RLock()
        #: Kernels for callers that do not keep their own.
        self.common_kernels = lru_cache(maxsize=MAX_PLANS)(lambda plan: LoadedPlan(self, plan))
        #: An image's border is its padding, so only layers that need the very same size can share one.
        self.shared_image = lru_cache(maxsize=MAX_IMAGES)(self.storage)
        #: Counts the times that a shared buffer was replaced by a larger one.
        self.generation = 0
        self._recent: dict[int, cl.Event] = {}
        self._shared: dict[str, tuple[cl.Buffer, int]] = {}
        #: Each loaded Plan's scratch in this generation. Sub-buffers of an earlier one would keep their arena alive.
        self.scratch: WeakKeyDictionary[LoadedPlan, Bindings] = WeakKeyDictionary()

    def allocate(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.opencl, cl.mem_flags.READ_WRITE, size)

    def storage(self, buffer: Buffer) -> cl.Buffer | cl.Image:
        return create_texture(self.opencl, buffer.texture) if buffer.texture else self.allocate(buffer.size)

    def shared_storage(self, buffer: Buffer) -> cl.Buffer | cl.Image:
        """Shared memory for a Plan's buffer. It lies apart from the caller's tensors, whose names it may share."""
        return self.shared_image(buffer) if buffer.texture else self.shared(f"plan.{buffer.name}", buffer.size)

    def upload(self, data: Any) -> cl.Buffer:
        """A buffer that is filled as it is made, since a write would have to wait for the queue."""
        return cl.Buffer(self.opencl, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=data)

    def shared(self, name: str, size: int) -> cl.Buffer:
        """A buffer that is the caller's while it holds the lock. Each grows to the largest size asked for."""
        held = self._shared.get(name)
        if held is None or held[1] < size:
            held = self._shared[name] = self.allocate(size), size
            self.generation += 1
            self.scratch.clear()
        return held[0]

    def foreign(self, events: Iterable[cl.Event]) -> list[cl.Event]:
        """The events that must be waited for. This queue's own come first anyway, and a wait has its price."""
        found = []
        for event in events:
            if event.int_ptr in self._recent:
                continue
            if event.get_info(cl.event_info.COMMAND_QUEUE) == self.queue:
                # A new handle, because the event of a copy from the host would keep the host's array alive.
                self.own(cl.Event.from_int_ptr(event.int_ptr))
            else:
                found.append(event)
        return found

    def own(self, event: cl.Event) -> cl.Event:
        """Notes an event as this queue's, which spares `foreign` a slow question to the driver."""
        if len(self._recent) >= MAX_EVENTS:
            self._recent.clear()
        self._recent[event.int_ptr] = event
        return event


class LoadedPlan:
    """A Plan, loaded on one queue. Its methods are called with the queue's lock held."""

    def __init__(self, context: QueueContext, plan: Plan) -> None:
        self._queue_context, self.plan = context, plan
        self._prepare, self._call = (Executable(context.queue, plan.prepare), Executable(context.queue, plan.launches))
        self._own: Bindings = {
            buffer.name: context.shared_image(buffer) if buffer.texture else context.upload(buffer.data)
            for buffer in plan.buffers
            if buffer.data or (buffer.texture and buffer.role == Role.SCRATCH)
        }
        self._generation = -1

    def prepare(self, bindings: Bindings) -> None:
        self._prepare.bind({**self._own, **self._scratch(), **bindings})
        self._prepare.enqueue(watched=0)

    def bind(self, bindings: Bindings) -> None:
        """Sets the arguments that stay the same from call to call. The caller keeps them alive."""
        self._call.bind({**self._own, **bindings})

    def call(self, tensors: Bindings, after: Sequence[cl.Event]) -> cl.Event:
        """Enqueues one call. `tensors` are the input, the output and any residual."""
        context, call = self._queue_context, self._call
        if self._generation != context.generation:
            call.bind(self._scratch())
            self._generation = context.generation
        wait_for = context.foreign(after) if after else None
        call.bind(tensors, wait_for)
        return context.own(call.enqueue(watched=1, wait_for=wait_for)[0])

    def _scratch(self) -> Bindings:
        context = self._queue_context
        if self not in context.scratch:
            found: dict[str, Any] = {}
            for buffer in self.plan.buffers:
                if buffer.region and is_aligned(buffer.region.offset, context.queue.device):
                    found[buffer.name] = found[buffer.region.arena].get_sub_region(buffer.region.offset, buffer.size)
                elif buffer.role == Role.SCRATCH and not buffer.texture:
                    found[buffer.name] = context.shared_storage(buffer)
            context.scratch[self] = found
        return context.scratch[self]


@lru_cache(maxsize=MAX_QUEUES)
def queue_context(queue: cl.CommandQueue) -> QueueContext:
    return QueueContext(queue)


@cache
def host_queue_context(device: Device) -> QueueContext:
    """The queue that serves NumPy arrays."""
    return QueueContext(cl.CommandQueue(shared_context(device.opencl)), private=True)
