"""A Plan's launches as OpenCL kernels, ready to be given buffers and enqueued."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

import pyopencl as cl

from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Image, Launch, Texture, Variable
from autotune.runners.opencl.command_buffers import CommandBuffer, Recording, Sizes, recorded
from autotune.runners.opencl.launching import eventless
from autotune.runners.opencl.platforms import work_group_limit
from autotune.runners.opencl.programs import build, create_kernel

#: The value for each name in a Plan: a buffer, a 2-D image, or the bytes of a variable.
Bindings = Mapping[str, cl.Buffer | cl.Image | bytes]
#: Fewer launches in a row are not worth a command buffer.
MIN_RECORDED = 4

CHANNEL_ORDERS = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}
CHANNEL_TYPES = {2: cl.channel_type.HALF_FLOAT, 4: cl.channel_type.FLOAT}


def create_texture(context: cl.Context, texture: Texture) -> cl.Image:
    texel = cl.ImageFormat(cl.channel_order.RGBA, CHANNEL_TYPES[texture.lane_bytes])
    return cl.create_image(context, cl.mem_flags.READ_WRITE, texel, (texture.width, texture.height))


def is_aligned(offset: int, device: cl.Device) -> bool:
    """Whether a sub-buffer may start at this offset on the device."""
    return not 8 * offset % device.mem_base_addr_align


class Executable:
    """A list of launches as built kernels. Threads cannot share one, since kernels keep their arguments."""

    def __init__(self, queue: cl.CommandQueue, launches: Sequence[Launch]) -> None:
        self._queue = queue
        self._launches: list[tuple[Callable[[], int], cl.Kernel, Sizes, Sizes]] = []
        #: For each name: the kernel and index of each argument that uses it, and the image view that it needs, if any.
        self._uses: dict[str, list[tuple[cl.Kernel, int, Image | None]]] = defaultdict(list)
        #: Keeps the image views and their buffers alive, since a kernel does not retain its arguments.
        self._views: dict[Image, tuple[cl.Image, cl.Buffer]] = {}
        #: By the place of its first launch: a command buffer, and the launches that it holds.
        self._recorded: dict[int, tuple[CommandBuffer | Recording, int]] = {}
        for launch in launches:
            kernel = create_kernel(build(queue.context, queue.device, launch.program), launch.kernel)
            if (items := math.prod(launch.items)) > (limit := work_group_limit(kernel, queue.device)):
                raise Failure(Status.INVALID, f"{launch.kernel} takes work-groups of {limit} at most, not {items}")
            sizes = launch.global_size, launch.items
            self._launches.append((eventless(queue, kernel, *sizes), kernel, *sizes))
            for index, argument in enumerate(launch.arguments):
                match argument:
                    case bytes():
                        kernel.set_arg(index, argument)
                    case Image(buffer=name):
                        self._uses[name].append((kernel, index, argument))
                    case Variable(name=name) | str(name):
                        self._uses[name].append((kernel, index, None))

    def __len__(self) -> int:
        return len(self._launches)

    def bind(self, bindings: Bindings, wait_for: Sequence[cl.Event] | None = None) -> None:
        """Sets the arguments that are named. The others keep their values."""
        for name, value in bindings.items():
            for kernel, index, image in self._uses[name]:
                kernel.set_arg(index, self._view(image, value, wait_for) if image else value)

    def record(self, varying: Set[str]) -> None:
        """Puts the launches that use none of these names into command buffers, until the next `record`.

        Their arguments then stay as they are now. The first and the last launch are left out, for their events.
        """
        kept_out = {id(kernel) for name in varying for kernel, _, _ in self._uses[name]}
        inner, self._recorded = range(1, len(self._launches) - 1), {}
        for is_out, group in itertools.groupby(inner, lambda place: id(self._launches[place][1]) in kept_out):
            if len(places := list(group)) >= MIN_RECORDED and not is_out:
                recording = recorded(self._queue, [self._launches[place][1:] for place in places])
                self._recorded[places[0]] = recording, len(places)

    def enqueue(self, *, watched: int, wait_for: Sequence[cl.Event] | None = None) -> list[cl.Event]:
        """Enqueues every launch. Only the last `watched` get an event, which costs device time; returns those.

        Each of those is submitted before the next, since a GPU's watchdog times all that is submitted together.
        """
        events, place, count = [], 0, len(self._launches)
        while place < count:
            if (replay := self._recorded.get(place)) and watched <= 1 and replay[0].enqueue():
                place += replay[1]
            eventless_launch, kernel, global_size, local_size = self._launches[place]
            # If an eventless launch fails, it is repeated through PyOpenCL, which raises the proper error.
            if count - place <= watched or wait_for or eventless_launch():
                event = cl.enqueue_nd_range_kernel(self._queue, kernel, global_size, local_size, None, wait_for)
                wait_for = None
                if count - place <= watched:
                    events.append(event)
                    if count - place > 1:
                        self._queue.flush()
            place += 1
        return events

    def _view(self, image: Image, buffer: Any, wait_for: Sequence[cl.Event] | None) -> cl.Image:
        context = self._queue.context
        if buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT):  # Some drivers cannot view a sub-buffer as an image.
            part, buffer = buffer, cl.Buffer(context, cl.mem_flags.READ_WRITE, buffer.size)
            cl.enqueue_copy(self._queue, buffer, part, wait_for=wait_for)
        texel = cl.ImageFormat(CHANNEL_ORDERS[image.lanes], CHANNEL_TYPES[image.lane_bytes])
        view = cl.create_image(context, cl.mem_flags.READ_ONLY, texel, (image.texels,), buffer=buffer)
        self._views[image] = view, buffer
        return view
