"""Further peers: CLBlast's convgemm, CuPy's image filter, and a plain copy."""

import ctypes
import statistics
from collections.abc import Callable, Sequence
from functools import partial

import pyopencl as cl
import torch
from pyopencl.array import Array, to_device

from autotune.devices import Device
from benchmarks.contender import Case, Figures, wall_clock_us
from benchmarks.pytorch import alone_us

CROSS_CORRELATION = 151


def clblast(cases: Sequence[Case], device: Device) -> Figures | None:
    """Times CLBlast's convgemm by its event, with the parameters that CLBlast has for the device."""
    try:
        convgemm = ctypes.CDLL("libclblast.so.1").CLBlastSconvgemm
    except OSError:
        return None
    context = cl.Context([device.opencl])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def launch(sizes: Sequence[int], tensors: Sequence[Array]) -> float:
        event = ctypes.c_void_p()
        pointers = [tensor.base_data.int_ptr for tensor in tensors if isinstance(tensor.base_data, cl.Buffer)]
        buffers = [part for pointer in pointers for part in (ctypes.c_void_p(pointer), ctypes.c_size_t(0))]
        handles = ctypes.byref(ctypes.c_void_p(queue.int_ptr)), ctypes.byref(event)
        if status := convgemm(CROSS_CORRELATION, *map(ctypes.c_size_t, sizes), *buffers, *handles):
            raise RuntimeError(f"CLBlast failed with status {status}")
        queue.finish()
        profile = cl.Event.from_int_ptr(event.value or 0, retain=False).profile
        return float(profile.end - profile.start) / 1000

    figures = Figures("CLBlast")
    for case in cases:
        problem = case.problem
        is_plain = problem.pads_with_zeros and problem.kind == "2-D" and problem.groups == 1
        if not is_plain or problem.padding[:2] != problem.padding[2:]:
            figures.add(None, None)
            continue
        sizes = [problem.in_channels, problem.height, problem.width, *problem.kernel, *problem.padding[:2]]
        sizes += [*problem.stride, *problem.dilation, problem.out_channels, problem.batch]
        x, w = (to_device(queue, tensor) for tensor in case.on_host())
        y = Array(queue, problem.output_shape, x.dtype)
        times = [launch(sizes, (x, w, y)) for _ in range(4)]
        figures.add(statistics.median(times[1:]), case.error(y.get()))
    return figures


def cupy_filter(cases: Sequence[Case], device: Device) -> Figures | None:
    """Times `cupyx.scipy.ndimage.correlate`, which serves single planes with `same` padding."""
    try:
        import cupy
        from cupyx.scipy.ndimage import correlate
    except ImportError:
        return None
    figures = Figures("CuPy")
    for case in cases:
        problem = case.problem
        if not problem.output_shape == problem.input_shape == (1, 1, problem.height, problem.width):
            figures.add(None, None)
            continue
        x, w = cupy.asarray(case.x[0, 0]), cupy.asarray(case.w[0, 0])
        origin = [before - taps // 2 for before, taps in zip(problem.padding, problem.kernel, strict=False)]
        y = cupy.empty_like(x)
        call = partial(correlate, x, w, output=y, mode="constant", origin=origin)
        time_us = wall_clock_us([call] * 10, torch.cuda.synchronize, passes=3) / 10
        figures.add(time_us, case.error(y.get()))
    return figures


def copy(cases: Sequence[Case], device: Device) -> Figures:
    """Times a copy of as many bytes as the layer's input and output hold: the floor of a memory-bound layer."""
    figures = Figures("copy")
    for case in cases:
        elements = case.problem.elements
        source = torch.randn((elements["input"] + elements["output"]) // 2, device=case.x.device)
        target = torch.empty_like(source)
        # PyTorch has two ways to copy, and either can be the faster.
        ways = partial(target.copy_, source), partial(torch.neg, source, out=target)
        figures.add(min(map(alone_us, ways)), None)
    return figures


#: The function that times each peer. It gives None where its library is absent.
PEERS: dict[str, Callable[[Sequence[Case], Device], Figures | None]] = {
    "clblast": clblast,
    "cupy": cupy_filter,
    "copy": copy,
}
