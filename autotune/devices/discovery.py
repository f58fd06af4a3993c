"""Numbers the devices, and picks one by number or by name."""

import os
import platform
from dataclasses import dataclass
from functools import cache
from numbers import Integral

import pyopencl as cl

from autotune.devices import quirks
from autotune.errors import DeviceError, InputError
from autotune.facts import Facts
from autotune.runners.platforms import opencl_devices

NO_DEVICE = (
    "no OpenCL device was found; install your GPU's OpenCL driver or, for the CPU, this package's cpu extra "
    "(pip install '.[cpu]' in its folder; Linux x86-64) or PoCL (apt install pocl-opencl-icd)"
)


@dataclass(frozen=True)
class Device:
    #: Its number in `autotune devices`, or None for a sub-device that a caller made.
    index: int | None
    opencl: cl.Device
    facts: Facts

    @property
    def unit(self) -> str:
        """Names this physical card, as opposed to its model."""
        return f"{platform.node()}/{self.index}"


@cache
def device_of(device: cl.Device) -> Device:
    facts = Facts(
        name=device.name.strip(),
        vendor=device.vendor.strip(),
        driver=device.driver_version.strip(),
        profile=quirks.profile(device),
        compute_units=device.max_compute_units,
        max_work_items=min(device.max_work_group_size, *device.max_work_item_sizes[:2]),
        local_bytes=device.local_mem_size,
        constant_bytes=device.max_constant_buffer_size,
        memory_bytes=device.global_mem_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        max_image_texels=device.image_max_buffer_size if device.image_support else 0,
        flops_bound=quirks.flops_bound(device),
        register_option=quirks.register_option(device),
    )
    listed = opencl_devices()
    return Device(listed.index(device) if device in listed else None, device, facts)


def list_devices() -> list[Device]:
    if not opencl_devices():
        raise DeviceError(NO_DEVICE)
    return [device_of(device) for device in opencl_devices()]


def choose_device(wanted: int | str | None = None) -> Device:
    """Bare digits are an index; other text, or `name:4090`, is part of a name."""
    if wanted is None:
        wanted = os.environ.get("AUTOTUNE_DEVICE") or 0
    if not isinstance(wanted, Integral | str) or isinstance(wanted, bool):
        raise InputError(f"device must be a number or part of a name, not {wanted!r:.60}")
    devices, text = list_devices(), str(wanted).strip()
    if text.removeprefix("-").isdecimal():
        found = [device for device in devices if str(device.index) == (text.lstrip("0") or "0")]
    else:
        part = text.removeprefix("name:").lower()
        found = [device for device in devices if part in device.facts.name.lower()]
        found = found or [device for device in devices if part in device.opencl.platform.name.lower()]
    if not found:
        listing = ", ".join(f"{device.index} ({device.facts.name})" for device in devices)
        raise InputError(f"there is no device {text!r:.60}; choose from {listing}")
    return found[0]
