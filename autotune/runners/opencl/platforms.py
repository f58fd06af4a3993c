"""Lists the OpenCL devices in an order that is the same in every process."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path

import pyopencl as cl

from autotune.common.errors import DeviceError
from autotune.runners.description import AnyDevice, is_usable
from autotune.runners.opencl.launching import opencl

#: The queries for a card's PCI address and its UUID, by extension. PyOpenCL has neither. Each answer is 16 bytes.
IDENTITIES = {"cl_khr_pci_bus_info": 0x410F, "cl_khr_device_uuid": 0x106A}


@cache
def opencl_devices() -> tuple[cl.Device, ...]:
    """Every usable device, once: GPUs first, then accelerators, CPUs and simulators."""
    _register_intel_runtime()
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # The loader reports "no platform" as an error.
        return ()
    # Loaders differ in their order of platforms, and can list one twice. Only their devices tell some platforms apart,
    # such as those of Intel's two drivers for an Arc card and an older integrated GPU.
    distinct: dict[tuple[object, ...], list[cl.Device]] = {}
    for platform in platforms:
        devices = _devices_of(platform)
        hardware = ((device.name, card_identity(device) or "") for device in devices)
        distinct.setdefault((platform.name, platform.version, *hardware), devices)
    return tuple(sorted((device for key in sorted(distinct) for device in distinct[key]), key=rank))


def _devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(filter(is_usable, platform.get_devices()))
    except cl.Error:  # A driver whose hardware is absent.
        return []


def is_simulator(device: AnyDevice) -> bool:
    """Whether the device is a simulator, which claims to be every kind of device at once."""
    return bool(device.type & cl.device_type.GPU and device.type & cl.device_type.CPU)


def raw_answer(device: cl.Device, query: int, size: int) -> bytes | None:
    """Asks a query that PyOpenCL lacks. The answer is filled up to `size` with zeros, or is None if it is refused."""
    answer = ctypes.create_string_buffer(size)
    status = opencl.clGetDeviceInfo(ctypes.c_void_p(device.int_ptr), query, ctypes.c_size_t(size), answer, None)
    return answer.raw if status == cl.status_code.SUCCESS else None


def card_identity(device: cl.Device) -> str | None:
    """A card's PCI address or UUID. Unlike its index, that is the same in a process that sees only some cards."""
    for extension, query in IDENTITIES.items():
        if extension in device.extensions and (answer := raw_answer(device, query, 16)):
            return answer.hex()
    return None


def work_group_limit(kernel: cl.Kernel, device: cl.Device) -> int:
    """The most work-items that a kernel's work-group may have.

    NVIDIA's driver reports 256 even for kernels that run with more. It does refuse a launch that is really too large.
    """
    if "NVIDIA" in device.vendor:
        return device.max_work_group_size
    return int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device))


def rank(device: AnyDevice) -> tuple[bool, bool, bool, bool]:
    """A sort key: discrete GPUs, integrated GPUs, accelerators, CPUs, and then simulators."""
    gpu, cpu = bool(device.type & cl.device_type.GPU), bool(device.type & cl.device_type.CPU)
    return is_simulator(device), not gpu, cpu, gpu and bool(device.host_unified_memory)


def _register_intel_runtime() -> None:
    """Tells the OpenCL loader of the `cpu` extra's runtime, whose wheel does not register itself."""
    library = Path(sys.prefix, "lib", "libintelocl.so")
    listed = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    if library.exists() and str(library) not in listed:
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*listed, str(library)])


@cache
def shared_context(device: cl.Device) -> cl.Context:
    """The context that this process uses for a device where the caller gives none.

    Built programs keep their context alive, and NVIDIA's driver allows a card only so many.
    """
    try:
        return cl.Context([device])
    except cl.Error as error:
        raise DeviceError(f"cannot open {device.name} ({error}); end other programs that use it") from None
