"""Checks the caller's arrays, and gets them onto the device and back."""

import math
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array

from autotune.common.errors import InputError
from autotune.problems.precisions import FLOAT_PRECISIONS
from autotune.runtime.queues import QueueContext

Tensor = NDArray[Any] | Array

DTYPES = tuple(np.dtype(precision.storage) for precision in FLOAT_PRECISIONS.values())
PARENT = cl.mem_info.ASSOCIATED_MEMOBJECT


def check_array(name: str, tensor: object) -> None:
    if not isinstance(tensor, np.ndarray | Array):
        raise InputError(f"{name} must be a NumPy array or a pyopencl.array.Array, not {type(tensor).__name__}")
    if isinstance(tensor, Array):
        if not tensor.flags.c_contiguous:
            raise InputError(f"{name} is a view with strides; make a contiguous array of it")
        if tensor.size and not isinstance(tensor.base_data, cl.MemoryObjectHolder):
            raise InputError(f"{name} is in shared virtual memory; allocate it as a buffer")


def check_tensor(name: str, tensor: object, dimensions: int, dtype: np.dtype[Any] | None = None) -> None:
    check_array(name, tensor)
    assert isinstance(tensor, np.ndarray | Array)
    if len(tensor.shape) != dimensions:
        raise InputError(f"{name} must have {dimensions} dimension(s), but its shape is {tensor.shape}; reshape it")
    if dtype is not None and dtype not in DTYPES and tensor.dtype != dtype:
        raise InputError(f"{name} is {tensor.dtype}, and this layer takes {dtype}; convert it")
    if tensor.dtype not in DTYPES and (dtype is None or tensor.dtype != dtype):
        also = ", or give the layer a quantization" * (tensor.dtype in (np.int8, np.uint8))
        raise InputError(f"{name} is {tensor.dtype}; convert it to float32, float16 or bfloat16 with astype{also}")
    if dtype is not None and tensor.dtype != dtype:
        raise InputError(f"{name} is {tensor.dtype} but the weights are {dtype}; convert one with astype")


def check_like_output(name: str, array: object, x: Tensor, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    check_array(name, array)
    assert isinstance(array, np.ndarray | Array)
    if dtype != x.dtype and array.dtype != dtype:
        raise InputError(f"{name} is {array.dtype}, and this layer's output is {dtype}; convert it")
    check_tensor(name, array, len(shape), dtype)
    if isinstance(array, Array) != isinstance(x, Array):
        raise InputError(f"{name} and x must both be NumPy arrays or both be device arrays")
    if array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}")


def check_out(out: object, x: Tensor, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    check_like_output("out", out, x, shape, dtype)
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InputError("out is read-only; pass an array that can be written")


def check_apart(out: Array, **others: Tensor | None) -> None:
    root, start, end = _extent(out)
    for name, other in others.items():
        if isinstance(other, Array):
            other_root, other_start, other_end = _extent(other)
            if root == other_root and start < other_end and other_start < end:
                raise InputError(f"out overlaps {name}; give it memory of its own")


def are_separate_buffers(out: Array, x: Array, residual: Array | None) -> bool:
    """A quick test that `out` overlaps neither input: it has another buffer, and none is part of a larger one."""
    target: Any = out.base_data
    for array in (x,) if residual is None else (x, residual):
        source = array.base_data
        if type(source) is not cl.Buffer or source == target or source.get_info(PARENT) is not None:
            return False
    return target.get_info(PARENT) is None


def _extent(array: Array) -> tuple[int, int, int]:
    """The allocation that an array lies in, and its first and last byte there."""
    memory: Any = array.base_data
    parent = memory.get_info(PARENT)
    start = array.offset + (0 if parent is None else memory.get_info(cl.mem_info.OFFSET))
    return (memory if parent is None else parent).int_ptr, start, start + array.nbytes


def c_strides(shape: tuple[int, ...], element_bytes: int) -> tuple[int, ...]:
    return tuple(element_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def empty_like(x: Array, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...], size: int) -> Array:
    """A new array with x's queue and allocator. `_fast` is how PyOpenCL itself skips checking the shape."""
    elements = size // dtype.itemsize
    return Array(
        None,
        shape,
        dtype,
        allocator=x.allocator,
        strides=strides,
        _fast=True,
        _context=x.context,
        _queue=x.queue,
        _size=elements,
    )


def memory_of(name: str, array: Array, context: QueueContext) -> Any:
    if array.context != context.opencl:
        raise InputError(f"{name} belongs to another OpenCL context than x; make them in one")
    return array.base_data


def on_host(tensor: Tensor) -> NDArray[Any]:
    if not isinstance(tensor, Array):
        return tensor
    assert tensor.context
    return tensor.get(tensor.queue or cl.CommandQueue(tensor.context))


def on_device(name: str, tensor: Tensor, context: QueueContext) -> Any:
    """A buffer that starts with the tensor. Nothing here waits for the queue."""
    if not isinstance(tensor, Array):
        return context.upload(np.ascontiguousarray(tensor))
    memory = memory_of(name, tensor, context)
    if not tensor.offset:
        return memory
    # Kernels count on the alignment of a buffer's start.
    copy = context.shared(name, tensor.nbytes)
    cl.enqueue_copy(
        context.queue, copy, memory, byte_count=tensor.nbytes, src_offset=tensor.offset, wait_for=tensor.events
    )
    return copy


def events_of(*tensors: Tensor | None) -> list[cl.Event]:
    return [event for tensor in tensors if isinstance(tensor, Array) for event in tensor.events]
