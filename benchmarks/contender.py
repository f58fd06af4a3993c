"""What the benchmark asks of us and of each peer, and the data that all of them get."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from numpy.typing import NDArray

from autotune.layers import Layer
from autotune.problems.convolution import Problem
from autotune.torch.geometry import FORWARD, padded

TORCH_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Case:
    """A layer with normally distributed NCHW tensors, and its float64 output."""

    def __init__(self, layer: Layer, seed: int) -> None:
        self.layer, self.problem = layer, layer.problem
        problem = layer.problem
        generator = torch.Generator(TORCH_DEVICE).manual_seed(seed)
        shapes = (problem.batch, problem.in_channels, *problem.input_size), problem.weights_shape
        x, w = (torch.randn(shape, generator=generator, device=TORCH_DEVICE) for shape in shapes)
        self.x, self.w = (tensor.to(getattr(torch, problem.dtype)) for tensor in (x, w / problem.gemm_k**0.5))
        self._exact = torch_convolution(problem, self.x.double(), self.w.double())()

    def on_host(self, layout: str = "nchw") -> tuple[NDArray[Any], NDArray[Any]]:
        x = self.x.movedim(1, -1) if layout == "nhwc" else self.x
        # PyTorch and NumPy exchange no bfloat16, but it passes through float32 unchanged.
        x, w = (one.contiguous().cpu().float().numpy().astype(self.problem.dtype) for one in (x, self.w))
        return x, w

    def error(self, output: Any, layout: str = "nchw") -> float:
        """The relative error of an output, which is a tensor or a NumPy array."""
        output = (
            torch.as_tensor(output if torch.is_tensor(output) else output.astype("float32")).to(TORCH_DEVICE).double()
        )
        difference = (output.movedim(-1, 1) if layout == "nhwc" else output) - self._exact
        return float(difference.norm() / self._exact.norm())


@dataclass
class Figures:
    """One contender's results. A layer that it cannot run has None."""

    name: str
    times_us: list[float | None] = field(default_factory=list)
    errors: list[float | None] = field(default_factory=list)
    #: For each layer, the algorithm or the layout that was used.
    remarks: list[str] = field(default_factory=list)
    #: Microseconds for the whole network, by how they were taken.
    network_us: dict[str, float] = field(default_factory=dict)

    def add(self, time_us: float | None, error: float | None, remark: str = "") -> None:
        self.times_us.append(time_us)
        self.errors.append(error)
        self.remarks.append(remark)


def fastest(name: str, rivals: dict[str, Figures]) -> Figures:
    """Combines rivals' figures: the fastest for each layer, and the fastest for the whole network."""
    result, (first, *_) = Figures(name), rivals.values()
    for layer in range(len(first.times_us)):
        label, best = min(rivals.items(), key=lambda rival: rival[1].times_us[layer] or math.inf)
        result.add(best.times_us[layer], best.errors[layer], f"{best.remarks[layer]}, {label}")
    result.network_us = {way: min(rival.network_us[way] for rival in rivals.values()) for way in first.network_us}
    return result


IN_ORDER, WALL_CLOCK = "in order, on the device", "in order, by the wall clock"


def torch_convolution(problem: Problem, x: Any, w: Any) -> Callable[[], Any]:
    """A function that runs the layer in PyTorch. Uneven padding is added beforehand, and so is not timed."""
    stride, dilation, sides, axes = problem.along("stride"), problem.along("dilation"), problem.pads, len(problem.axes)
    padding, is_even = sides[:axes], sides[:axes] == sides[axes:]
    if problem.transposed:
        assert is_even, "PyTorch crops both sides of a transposed convolution alike"
        geometry = stride, padding, problem.output_padding, problem.groups, dilation
        return lambda: torch.nn.functional.conv_transpose2d(x, w, None, *geometry)
    if not problem.pads_with_zeros:  # As a module with a padding_mode does it, in every call.
        return lambda: FORWARD[axes](
            padded(x, sides, problem.padding_mode), w, None, stride, 0, dilation, problem.groups
        )
    if not is_even:
        x, padding = padded(x, sides, problem.padding_mode), (0,) * axes
    return lambda: FORWARD[axes](x, w, None, stride, padding, dilation, problem.groups)


def wall_clock_us(calls: Sequence[Callable[[], object]], wait: Callable[[], object], passes: int = 11) -> float:
    """The median time to make the calls and wait for them, after a pass to warm up."""
    times = []
    for _ in range(1 + passes):
        wait()
        start = time.perf_counter()
        for call in calls:
            call()
        wait()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times[1:])
