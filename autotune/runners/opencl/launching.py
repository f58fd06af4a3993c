"""Enqueues a kernel without asking for an event.

PyOpenCL always asks for one. On NVIDIA's driver, that takes a short launch from 1.5 to 4 µs of device time.
"""

import contextlib
import ctypes
import sys
from collections.abc import Callable
from functools import partial

import pyopencl as cl

# Looking a symbol up through PyOpenCL's extension finds the very loader that it is linked to. On Windows the extension
# has a loader of its own inside it, and the system's, which takes the same handles, comes only with a driver.
LIBRARY = "OpenCL" if sys.platform == "win32" else cl._cl.__file__


class Loader:
    """OpenCL's C functions, each found at its first use. One that is not there returns an error code."""

    def __getattr__(self, name: str) -> Callable[..., int]:
        function: Callable[..., int] = _missing
        with contextlib.suppress(OSError, AttributeError):
            function = getattr(ctypes.CDLL(LIBRARY), name)
        setattr(self, name, function)
        return function


def _missing(*arguments: object) -> int:
    return cl.status_code.INVALID_OPERATION


opencl = Loader()


def eventless(
    queue: cl.CommandQueue, kernel: cl.Kernel, global_size: tuple[int, ...], local_size: tuple[int, ...]
) -> Callable[[], int]:
    """A function that enqueues the launch and gives OpenCL's status. The caller keeps the objects alive."""
    handles = ctypes.c_void_p(queue.int_ptr), ctypes.c_void_p(kernel.int_ptr)
    return partial(opencl.clEnqueueNDRangeKernel, *handles, *grid_arguments(global_size, local_size), 0, None, None)


def grid_arguments(global_size: tuple[int, ...], local_size: tuple[int, ...]) -> tuple[object, ...]:
    """A launch's dimensions, offset and sizes, as OpenCL's C functions take them."""
    sizes = ctypes.c_size_t * len(global_size)
    return len(global_size), None, sizes(*global_size), sizes(*local_size)
