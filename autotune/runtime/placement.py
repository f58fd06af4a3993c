"""Which queue or card serves a call, given the `device` argument and the arrays."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import pyopencl as cl

from autotune.common.errors import DeviceError, InputError, MissingExtraError
from autotune.common.paths import Location
from autotune.common.threads import submit
from autotune.devices import Device, choose_device
from autotune.devices.discovery import device_text, find_here
from autotune.problems.limits import Limits
from autotune.runners.remote.links import is_address
from autotune.runtime import forks
from autotune.runtime.queues import QueueContext, host_queue_context, queue_context
from autotune.selection import Selector

if TYPE_CHECKING:
    from autotune.runtime.card import Card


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

    def card(self) -> "Card | None":
        """The chosen device as CUDA sees it, if it is NVIDIA's and the cuda extra is installed."""
        self._chosen = self._chosen or _default_device()
        forks.check(self._chosen.opencl)
        return _card_of(self._chosen)

    def card_at(self, ordinal: int) -> "Card":
        """The card that holds a CUDA tensor."""
        from autotune.runtime.card import card_at

        card = card_at(ordinal)
        if self._device is not None and self._chosen and self._chosen.opencl != card.device.opencl:
            raise InputError(f"x is on CUDA device {ordinal}, not on device {self._device!r}; leave device out")
        return card


def model_selector(device: Device, limits: Limits, db: Location | None) -> Selector:
    """A selector whose kernels are launched as `Model` would launch them: on an NVIDIA card, through CUDA."""
    card = None if device.remote or device.facts.own_profile else _card_of(device)
    return replace(Selector.open(device, limits, db), launcher=card.launcher if card else None)


def _default_device() -> Device:
    """If it is an NVIDIA card, CUDA opens it while its probes run, since both are slow."""
    with ThreadPoolExecutor(1) as thread:
        if not is_address(text := device_text(None)) and "NVIDIA" in (found := find_here(text)).vendor:
            forks.check(found)
            submit(thread, _open_ahead, found)
        return choose_device()


def _open_ahead(device: cl.Device) -> None:
    with suppress(MissingExtraError, DeviceError):  # Whoever needs the card meets these again.
        from autotune.runners.cuda.gpu import open_card, ordinal_of

        if (ordinal := ordinal_of(device)) is not None:
            open_card(ordinal)


@cache
def _card_of(device: Device) -> "Card | None":
    if "NVIDIA" not in device.facts.vendor:
        return None
    with suppress(MissingExtraError):
        from autotune.runners.cuda.gpu import ordinal_of
        from autotune.runtime.card import card_at

        if (ordinal := ordinal_of(device.opencl)) is not None:
            return card_at(ordinal)
    return None
