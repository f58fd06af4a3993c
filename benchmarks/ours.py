"""Our own figures."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl
from pyopencl.array import to_device

import autotune
from autotune.devices import Device
from autotune.layers import Layer
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.torch.options import memory_format_of
from autotune.torch.places import current_stream
from autotune.tuning.timing import time_network
from benchmarks import pytorch
from benchmarks.contender import IN_ORDER, WALL_CLOCK, Case, Figures, wall_clock_us

PREPARING = "with preparing"


def _convolution(case: Case, device: Device, limits: Limits, db: Path, layout: str) -> autotune.Conv2d:
    problem = case.problem
    w, options = case.on_host()[1], {"layout": layout, "precision": problem.precision, **dataclasses.asdict(limits)}
    options |= {key: problem.shape()[key] for key in ("stride", "padding", "dilation", "groups")}
    if problem.transposed:
        return autotune.ConvTranspose2d(w, output_padding=problem.output_padding, device=device.index, db=db, **options)
    kind = autotune.Conv3d if problem.kind == "3-D" else autotune.Conv2d
    return kind(w, padding_mode=problem.padding_mode, device=device.index, db=db, **options)


def on_device(cases: Sequence[Case], device: Device, limits: Limits, db: Path, layout: str) -> list[Figures]:
    """Device times without and with preparing the weights. Errors and the wall clock go through `Conv2d`."""
    context = cl.Context([device.opencl])
    queue = cl.CommandQueue(context)
    selector = Selector.open(device, limits, db)
    choices = [selector.select(dataclasses.replace(case.problem, layout=layout), context=context) for case in cases]
    timings, in_order_us = time_network(choices, [case.layer.count for case in cases], device)

    ours, preparing, calls = Figures("autotune"), Figures(PREPARING), []
    for case, choice, timing in zip(cases, choices, timings, strict=True):
        x = to_device(queue, case.on_host(layout)[0])
        convolutions = [_convolution(case, device, limits, db, layout) for _ in range(case.layer.count)]
        y = convolutions[0](x)
        remark = choice.algorithm.name + ("" if choice.source == "tuned" else f" ({choice.source})")
        ours.add(timing.time_us, case.error(y.get(), layout), remark)
        preparing.add(timing.with_preparing_us, None)
        calls += [partial(convolution, x, y) for convolution in convolutions]
    ours.network_us = {IN_ORDER: in_order_us, WALL_CLOCK: wall_clock_us(calls, queue.finish)}
    return [ours, preparing]


def kernels_alone(layers: Sequence[Layer], device: Device, limits: Limits, db: Path) -> Figures:
    """Device times of layers that PyTorch cannot run. Only our own reference checks them."""
    selector, ours = Selector.open(device, limits, db), Figures("autotune")
    choices = [selector.select(layer.problem) for layer in layers]
    timings, ours.network_us[IN_ORDER] = time_network(choices, [layer.count for layer in layers], device)
    for choice, timing in zip(choices, timings, strict=True):
        ours.add(timing.time_us, None, f"{choice.algorithm.name} ({choice.source})")
    return ours


def from_cuda_graph(cases: Sequence[Case], device: Device, limits: Limits, db: Path, layout: str) -> Figures:
    """Times our kernels from a CUDA graph, exactly as cuDNN is timed."""
    from autotune.runtime.card import LoadedLayer, card_at  # It needs the cuda extra.

    ours, calls, selector = Figures("autotune"), [], Selector.open(device, limits, db)
    for case in cases:
        problem, card = dataclasses.replace(case.problem, layout=layout), card_at(case.x.device.index)
        choice = selector.select(problem)
        memory_format = memory_format_of(layout, case.x.dim())
        x = case.x.contiguous(memory_format=memory_format)
        y = x.new_empty((problem.batch, problem.out_channels, *problem.output_size))
        y = y.contiguous(memory_format=memory_format)
        tensors = {"input": x, "weights": case.w.contiguous(), "bias": x.new_zeros(problem.out_channels), "output": y}
        extents = {name: (tensor.data_ptr(), tensor.nbytes) for name, tensor in tensors.items()}
        layers = (LoadedLayer(card, choice.plan, extents, 0) for _ in range(case.layer.count))
        own = [partial(_on_current_stream, layer, tensors) for layer in layers]
        ours.add(pytorch.alone_us(own[0]), case.error(y), choice.algorithm.name)
        calls += own
    ours.network_us = {IN_ORDER: pytorch.graph_us(calls, 1)}
    return ours


def _on_current_stream(layer: Any, tensors: dict[str, Any]) -> None:
    layer.enqueue(current_stream(tensors["input"].device)[0])


def through_numpy(cases: Sequence[Case], device: Device, limits: Limits, db: Path, layout: str) -> list[Figures]:
    """Wall-clock times of `Conv2d` with NumPy arrays in and out."""
    ours, calls = Figures("autotune"), []
    for case in cases:
        x = case.on_host(layout)[0]
        convolutions = [_convolution(case, device, limits, db, layout) for _ in range(case.layer.count)]
        error = case.error(convolutions[0](x), layout)
        own = [partial(convolution, x) for convolution in convolutions]
        ours.add(wall_clock_us(own[:1], lambda: None), error, convolutions[0].selection(x.shape)["algorithm"])
        calls += own
    ours.network_us = {WALL_CLOCK: wall_clock_us(calls, lambda: None)}
    return [ours]
