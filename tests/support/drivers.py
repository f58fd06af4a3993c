"""The CPU device, and its driver apart from any others that are installed."""

import ctypes
from pathlib import Path

import pyopencl as cl
import pytest

from autotune.runners.opencl.platforms import is_simulator, opencl_devices


def opencl_cpu():
    for found in opencl_devices():
        if found.type & cl.device_type.CPU and not is_simulator(found):
            return found
    pytest.skip("there is no CPU device")


def driver_of(device):
    """The library behind a device. By cl_khr_icd, each object starts with a pointer to its driver's functions."""
    functions = ctypes.cast(device.platform.int_ptr, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
    dl_info, get_platform_info = (ctypes.c_char_p * 4)(), ctypes.c_void_p(functions[1])
    assert ctypes.CDLL(None).dladdr(get_platform_info, dl_info)
    return Path(dl_info[0].decode())


def with_only(driver, folder):
    """The variables that make a program's loader see this driver alone."""
    (vendors := folder / "vendors").mkdir(exist_ok=True)
    (vendors / "only.icd").write_text(f"{driver}\n")
    # Older loaders read only the first. An empty second one makes PyOpenCL's loader corrupt the heap.
    return {"OCL_ICD_VENDORS": f"{vendors}/", "OCL_ICD_FILENAMES": str(driver)}
