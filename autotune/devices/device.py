"""A device: its facts, and the way to run Plans on it, here or on another machine."""

import dataclasses
import platform
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pyopencl as cl

from autotune.common.errors import InputError
from autotune.devices import quirks
from autotune.plans.facts import Facts
from autotune.runners.base import Runner, Timeouts, Worker
from autotune.runners.description import AnyDevice
from autotune.runners.locks import PROCESSOR
from autotune.runners.opencl.platforms import card_identity, shared_context
from autotune.runners.opencl.runner import LocalRunner
from autotune.runners.remote.links import Link
from autotune.runners.remote.runner import Remote, RemoteRunner
from autotune.runners.workers.runner import IsolatedRunner

#: Outside a tuning run nothing is expected to hang, and the reference kernel may be slow.
LONG_TIMEOUTS = Timeouts(build=300, run=600)


@dataclass(frozen=True)
class Device:
    #: Its number in `autotune devices`, or None for a sub-device that a caller made.
    index: int | None
    #: None for a device that is known only from a database.
    handle: cl.Device | Remote | None
    facts: Facts

    @property
    def opencl(self) -> cl.Device:
        if not isinstance(self.handle, cl.Device):
            raise InputError(f"{self.facts.name} is not in this machine; use `autotune export` to run layers on it")
        return self.handle

    @property
    def remote(self) -> bool:
        return isinstance(self.handle, Remote)

    @property
    def platform(self) -> str:
        return (self.handle.description if isinstance(self.handle, Remote) else self.opencl).platform.name

    @property
    def instance_id(self) -> str:
        """Identifies this physical device among others of its model, as `host/0` or `ssh:board#1` does."""
        if isinstance(self.handle, Remote):
            return remote_instance_id(self.handle.link, self.index or 0)
        return f"{platform.node()}/{self.index}"

    @property
    def hardware(self) -> str:
        """What a `DeviceLock` locks for this device. A machine's CPU devices and simulators share its processor."""
        if isinstance(self.handle, Remote):
            machine = self.handle.link.machine
            on_processor = self.handle.description.type & cl.device_type.CPU
            return f"{PROCESSOR} of {machine}" if on_processor else f"{machine}#{self.index}"
        if self.opencl.type & cl.device_type.CPU:
            return PROCESSOR
        return f"card {card_identity(self.opencl) or self.index}"

    def worker(self, timeouts: Timeouts) -> Worker:
        """A runner in another process, for kernels that may crash or hang. The caller closes it."""
        if isinstance(self.handle, Remote):
            return RemoteRunner(self.handle, timeouts)
        assert self.index is not None
        return IsolatedRunner(self.index, timeouts)

    @contextmanager
    def runner(self, context: cl.Context | None = None) -> Iterator[Runner]:
        """The runner that starts fastest, for Plans that are trusted not to crash or hang."""
        if self.remote:
            with closing(self.worker(LONG_TIMEOUTS)) as worker:
                yield worker
        else:
            yield LocalRunner(context or shared_context(self.opencl), self.opencl)

    def with_profile(self, profile: str | None) -> "Device":
        return dataclasses.replace(self, facts=self.facts.with_profile(profile)) if profile else self


def remote_instance_id(link: Link, index: int) -> str:
    return f"{link}#{index}" if index else str(link)


def reported_facts(device: AnyDevice) -> Facts:
    """The facts that the driver reports. The probes add `features`, and may lower `max_work_items`."""
    register_file, max_registers = quirks.registers(device)
    return Facts(
        name=quirks.name(device),
        vendor=device.vendor.strip(),
        driver=quirks.driver(device),
        profile=quirks.profile(device),
        compute_units=device.max_compute_units,
        max_work_items=min(device.max_work_group_size, *device.max_work_item_sizes[:2]),
        local_bytes=device.local_mem_size,
        constant_bytes=device.max_constant_buffer_size,
        memory_bytes=device.global_mem_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        max_image_texels=device.image_max_buffer_size if device.image_support else 0,
        max_image_side=min(device.image2d_max_width, device.image2d_max_height) if device.image_support else 0,
        vector_floats=max(1, device.native_vector_width_float),
        flops_bound=quirks.flops_bound(device),
        register_option=quirks.register_option(device),
        subgroup_size=quirks.subgroup_size(device),
        register_file=register_file,
        max_registers=max_registers,
        slow_fma=quirks.slow_fma(device),
        ends_long_loops=quirks.is_llvmpipe(device),
        dpas_subgroup=quirks.dpas_subgroup(device),
    )
