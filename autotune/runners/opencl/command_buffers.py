"""Launches that are recorded once and then enqueued together, through either of two extensions that PyOpenCL lacks."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import pyopencl as cl

from autotune.runners.opencl.launching import grid_arguments, opencl

KHRONOS, QUALCOMM = "cl_khr_command_buffer", "cl_qcom_recordable_queues"
#: CL_QUEUE_RECORDABLE_QCOM, and the query for the most launches in a recording.
RECORDABLE, RECORDABLE_QUEUE_MAX_SIZE = 1 << 30, 0x41DE

Sizes = tuple[int, ...]


def lists_command_buffers(device: cl.Device) -> bool:
    return not {KHRONOS, QUALCOMM}.isdisjoint(device.extensions.split())


def recorded(queue: cl.CommandQueue, launches: Sequence[tuple[cl.Kernel, Sizes, Sizes]]) -> "CommandBuffer | Recording":
    return (CommandBuffer if KHRONOS in queue.device.extensions.split() else Recording)(queue, launches)


class CommandBuffer:
    """Kernels with the arguments that they have now, and their global and local sizes. The caller keeps all alive."""

    def __init__(self, queue: cl.CommandQueue, launches: Sequence[tuple[cl.Kernel, Sizes, Sizes]]) -> None:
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
            after, grid = (1, byref(points[-1])) if points else (0, None), grid_arguments(global_size, local_size)
            points.append(ctypes.c_uint())
            self._status = self._status or record(
                self._handle, None, None, c_void_p(kernel.int_ptr), *grid, *after, byref(points[-1]), None
            )
        self._status = self._status or _function(platform, "clFinalizeCommandBufferKHR")(self._handle)

    def enqueue(self) -> bool:
        """Returns whether the driver took it. It may refuse a kernel, or a buffer whose last replay has not ended."""
        return not (self._status or self._enqueue(0, None, self._handle, 0, None, None))


class Recording:
    """A `CommandBuffer` of Qualcomm's. Launches are recorded on a queue of their own, and replayed on the given one."""

    def __init__(self, queue: cl.CommandQueue, launches: Sequence[tuple[cl.Kernel, Sizes, Sizes]]) -> None:
        platform, device, most = queue.device.platform, c_void_p(queue.device.int_ptr), ctypes.c_uint()
        self._queue, self._enqueue = queue, _function(platform, "clEnqueueRecordingQCOM")
        self._is_complete, status = False, ctypes.c_int()
        opencl.clGetDeviceInfo(device, RECORDABLE_QUEUE_MAX_SIZE, c_size_t(ctypes.sizeof(most)), byref(most), None)
        if len(launches) > most.value:
            return
        create: Any = opencl.clCreateCommandQueue
        create.restype = c_void_p
        own = c_void_p(create(c_void_p(queue.context.int_ptr), device, ctypes.c_uint64(RECORDABLE), byref(status)))
        if status:
            return
        self._handle = c_void_p(_function(platform, "clNewRecordingQCOM", c_void_p)(own, byref(status)))
        if not status:
            weakref.finalize(self, _function(platform, "clReleaseRecordingQCOM"), self._handle).atexit = False
            is_refused = any(
                opencl.clEnqueueNDRangeKernel(own, c_void_p(kernel.int_ptr), *grid_arguments(*sizes), 0, None, None)
                for kernel, *sizes in launches
            )
            self._is_complete = not (_function(platform, "clEndRecordingQCOM")(self._handle) or is_refused)
        opencl.clReleaseCommandQueue(own)

    def enqueue(self) -> bool:
        unchanged = (c_size_t(0), None) * 4  # No updates of arguments, offsets, global sizes or local sizes.
        queue = c_void_p(self._queue.int_ptr)
        return self._is_complete and not self._enqueue(queue, self._handle, *unchanged, 0, None, None)


def _function(platform: cl.Platform, name: str, result: Any = ctypes.c_int) -> Callable[..., Any]:
    find: Any = opencl.clGetExtensionFunctionAddressForPlatform
    find.restype = c_void_p
    return ctypes.CFUNCTYPE(result)(find(c_void_p(platform.int_ptr), name.encode()))
