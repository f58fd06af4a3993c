"""Refuses a call that would hang because the process was forked after OpenCL had started."""

import os

import pyopencl as cl

from autotune.common.errors import DeviceError
from autotune.devices import quirks
from autotune.runners.opencl.platforms import opencl_devices

#: Whether this process was forked from one that had listed the devices, which is when drivers start their threads.
after_start = False


def check(device: cl.Device) -> None:
    if after_start and not quirks.survives_fork(device):
        raise DeviceError(
            "OpenCL does not work in a process that was forked after its first use; start processes with spawn, "
            "as in multiprocessing.get_context('spawn') or DataLoader(..., multiprocessing_context='spawn')"
        )


def _note_fork() -> None:
    global after_start
    after_start = opencl_devices.cache_info().currsize > 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
