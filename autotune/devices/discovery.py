"""Numbers the devices, and picks one by number, by name or by address."""

import dataclasses
import logging
import os
import re
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from numbers import Integral

import pyopencl as cl

from autotune.common.errors import DeviceError, InputError
from autotune.devices import quirks
from autotune.devices.device import Device, reported_facts
from autotune.devices.probing import probed
from autotune.plans.outcome import Failure, Status
from autotune.runners.description import is_usable
from autotune.runners.opencl.platforms import is_simulator, opencl_devices, rank
from autotune.runners.remote.connection import Connection
from autotune.runners.remote.links import Link, is_address
from autotune.runners.remote.runner import Remote

NO_DEVICE = (
    "no OpenCL device was found; install your GPU's OpenCL driver or, for the CPU, this package's cpu extra "
    "(pip install 'opencl-autotune[cpu]'; Linux x86-64) or PoCL (apt install pocl-opencl-icd)"
)
ALL = "all"

log = logging.getLogger("autotune")
#: A thread that asks for a device while another probes it waits for that one's answer.
_probing = threading.RLock()


def device_of(device: cl.Device) -> Device:
    with _probing:
        return _device_of(device)


@cache
def _device_of(device: cl.Device) -> Device:
    listed, facts = opencl_devices(), reported_facts(device)
    if device in listed:
        return _probed(Device(listed.index(device), device, facts))
    # A worker cannot open a caller's sub-device, so it gets what the probes found for its parent.
    found = next((device_of(parent).facts for parent in listed if parent.name == device.name), facts)
    facts = dataclasses.replace(facts, features=found.features, max_work_items=found.max_work_items)
    return Device(None, device, facts)


def list_devices(address: str | None = None) -> list[Device]:
    """The devices of this machine, or of a remote one. This probes them all, so `choose_device` is faster for one."""
    if address is None:
        return [device_of(device) for device in _present()]
    link, number = Link.parse(address)
    return list(map(_probed, _devices_at(link))) if number is None else [choose_device(address)]


def device_text(wanted: int | str | None) -> str:
    """A `device` argument as text. None means AUTOTUNE_DEVICE, or else device 0."""
    if wanted is None:
        wanted = os.environ.get("AUTOTUNE_DEVICE") or 0
    if not isinstance(wanted, Integral | str) or isinstance(wanted, bool):
        raise InputError(f"device must be a number or part of a name, not {wanted!r:.60}")
    return str(wanted).strip()


def name_part(text: str) -> str | None:
    """Returns what to look for in lower-case names, unless the text is an index."""
    return None if text.removeprefix("-").isdecimal() else text.removeprefix("name:").lower()


def is_part_of(part: str, name: str) -> bool:
    """Whether a `name_part` occurs in a device's name. It may leave out the marks, as in "adreno 740"."""
    return part in name.lower() or part in re.sub(r"\((tm|r)\)", "", name.lower())


def choose_device(wanted: int | str | None = None) -> Device:
    """Finds a device by its index, by an `adb:` or `ssh:` address, or by part of its name, such as `name:4090`."""
    if is_address(text := device_text(wanted)):
        link, number = Link.parse(text)
        remote = _devices_at(link)
        if (number or 0) >= len(remote):
            raise _no_such(text, [device.facts.name for device in remote])
        return _probed(remote[number or 0])
    return device_of(find_here(text))


def find_here(text: str) -> cl.Device:
    """Finds one of this machine's devices by its index or by part of its name. It runs no probe."""
    devices = _present()
    if (part := name_part(text)) is None:
        found = [device for index, device in enumerate(devices) if str(index) == (text.lstrip("0") or "0")]
    else:
        found = [device for device in devices if is_part_of(part, quirks.name(device))]
        found = found or [device for device in devices if part in device.platform.name.lower()]
    if not found:
        raise _no_such(text, [quirks.name(device) for device in devices])
    return found[0]


def choose_devices(wanted: Sequence[int | str]) -> list[Device]:
    """The named devices, each once. `all` names this machine's devices, and an empty list the default one."""
    chosen: list[Device] = []
    for text in list(map(device_text, wanted)) or [device_text(None)]:
        chosen += _all() if text.lower() == ALL else [choose_device(text)]
    return list({device.instance_id: device for device in chosen}.values())


def _all() -> list[Device]:
    real = [device for device in _present() if not is_simulator(device)] or list(_present())
    for index, device in enumerate(_present()):
        if device not in real:
            log.warning("Leaving out device %d (%s), since a simulator's times mean nothing", index, device.name)
    return list(map(device_of, real))


def _no_such(text: str, names: list[str]) -> InputError:
    listing = ", ".join(f"{index} ({name})" for index, name in enumerate(names))
    return InputError(f"there is no device {text!r:.60}; choose from {listing}")


def _present() -> tuple[cl.Device, ...]:
    if not opencl_devices():
        raise DeviceError(NO_DEVICE)
    return opencl_devices()


def _probed(device: Device) -> Device:
    return dataclasses.replace(device, facts=probed(device.facts, device.worker))


def _devices_at(link: Link) -> list[Device]:
    """A remote machine's devices, not yet probed, and numbered like local ones with GPUs first."""
    connection = Connection(link)
    with closing(connection.child):
        connection.connect()
        try:
            found = [Remote(link, *numbered) for numbered in enumerate(connection.describe())]
        except Failure as failure:
            if failure.status == Status.INTERRUPTED:
                raise link.unreachable(failure.reason) from None
            raise DeviceError(f"{link} cannot list its OpenCL devices ({failure}); check its driver") from None
    usable = [remote for remote in found if is_usable(remote.description)]
    if not usable:
        raise DeviceError(f"{link} has no OpenCL device; install its GPU's OpenCL driver")
    usable.sort(key=lambda remote: (rank(remote.description), remote.description.platform_name))
    return [Device(index, remote, reported_facts(remote.description)) for index, remote in enumerate(usable)]
