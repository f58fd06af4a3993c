"""Launches that are recorded once and then enqueued together, through cl_khr_command_buffer. PyOpenCL lacks that."""

import ctypes
import weakref
from collections.abc import Callable, Iterable
from ctypes import byref, c_void_p
from typing import Any

import pyopencl as cl

from autotune.runners.opencl.launching import opencl

EXTENSION = "cl_khr_command_buffer"

Sizes = tuple[int, ...]


def lists_command_buffers(device: cl.Device) -> bool:
    return EXTENSION in device.extensions.split()


class CommandBuffer:
    """Kernels with the arguments that they have now, and their global and local sizes. The caller keeps all alive."""

    def __init__(self, queue: cl.CommandQueue, launches: Iterable[tuple[cl.Kernel, Sizes, Sizes]]) -> None:
        platform, status = queue.device.platform, ctypes.c_int()
        create = _function(platform, "clCreateCommandBufferKHR", c_void_p)
        self._handle = c_void_p(create(1, byref(c_void_p(queue.int_ptr)), None, byref(status)))
        self._enqueue, self._status = _function(platform, "clEnqueueCommandBufferKHR"), status.value
        if self._status:
            return
        weakref.finalize(self, _function(platform, "clReleaseCommandBufferKHR"), self._handle).atexit = False
        # Early revisions of the extension order commands only by their sync points, even on an in-order queue.
        record, points = _function(platform, "clCommandNDRangeKernelKHR"), list[ctypes.c_uint]()
        for kernel, global_size, local_size in launches:
            sizes, after = ctypes.c_size_t * len(global_size), (1, byref(points[-1])) if points else (0, None)
            points.append(ctypes.c_uint())
            grid = len(global_size), None, sizes(*global_size), sizes(*local_size)
            self._status = self._status or record(
                self._handle, None, None, c_void_p(kernel.int_ptr), *grid, *after, byref(points[-1]), None
            )
        self._status = self._status or _function(platform, "clFinalizeCommandBufferKHR")(self._handle)

    def enqueue(self) -> bool:
        """Returns whether the driver took it. It may refuse a kernel, or a buffer whose last replay has not ended."""
        return not (self._status or self._enqueue(0, None, self._handle, 0, None, None))


def _function(platform: cl.Platform, name: str, result: Any = ctypes.c_int) -> Callable[..., Any]:
    find: Any = opencl.clGetExtensionFunctionAddressForPlatform
    find.restype = c_void_p
    return ctypes.CFUNCTYPE(result)(find(c_void_p(platform.int_ptr), name.encode()))
