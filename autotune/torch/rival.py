"""Times our layers beside PyTorch's on a card."""

import statistics
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import torch
from torch import Tensor
from torch.backends import cudnn

from autotune.graph.partition import Times
from autotune.layers.pruning import kept_weights
from autotune.problems.convolution import Problem
from autotune.problems.operand import Operand
from autotune.problems.pool import STRIDE
from autotune.runners import cache
from autotune.selection import Choice
from autotune.torch.geometry import Geometry, in_pytorch
from autotune.torch.options import memory_format_of
from autotune.torch.places import OnCard, current_stream
from autotune.torch.region import first_use

SAMPLES, REPEATS = 3, 6

#: Enqueues a layer on PyTorch's current stream. Its tensors last as long as the context that gave it.
Work = Callable[[], None]


def times(choice: Choice, place: OnCard, *, is_fused: bool) -> Times:
    """Measures our kernel now, and PyTorch's when that is asked for. `is_fused` says that the layer has an epilogue."""
    problem = choice.algorithm.problem

    def theirs_us() -> float:
        pytorch = torch.__version__, cudnn.version(), cudnn.benchmark, cudnn.enabled
        return _time_us(partial(_theirs, problem, place.tensors, is_fused), place, problem, pytorch, is_fused)

    return Times(_time_us(partial(_ours, choice, place), place, problem, choice.plan.digest), theirs_us)


def _time_us(prepare: Callable[[], AbstractContextManager[Work]], place: OnCard, *subject: object) -> float:
    """Measures a subject once, and then gives its time from the cache on disk."""
    from autotune.runners.cuda.stopwatch import Stopwatch

    key = "time on PyTorch's stream", place.device.facts.name, place.device.facts.driver, repr(subject)
    if not (stored := cache.get(key)):
        with first_use, torch.no_grad(), torch.autocast("cuda", enabled=False), prepare() as work:
            stopwatch = Stopwatch(place.card.gpu, current_stream(place.tensors)[0])
            stored = struct.pack("<d", statistics.median(stopwatch.time(work, samples=SAMPLES, repeats=REPEATS)))
        cache.put(key, stored)
    return float(struct.unpack("<d", stored)[0])


class _Noise:
    """Random tensors for a layer. The program's own random numbers are left alone."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self._problem, self._device, self._generator = problem, device, torch.Generator(device).manual_seed(0)

    def __call__(self, *shape: int, layout: str = "") -> Tensor:
        dtype = getattr(torch, self._problem.dtype)
        values = torch.randn(shape, generator=self._generator, device=self._device, dtype=dtype)
        return values.contiguous(memory_format=memory_format_of(layout or self._problem.layout, len(shape)))

    def flat(self, operand: Operand) -> Tensor:
        dtype = getattr(torch, operand.dtype)
        return torch.randn(operand.elements, generator=self._generator, device=self._device, dtype=dtype)

    def weights(self, layout: str) -> Tensor:
        problem = self._problem
        weights = self(*problem.weights_shape, layout=layout).div_(problem.gemm_k**0.5)
        return weights.mul_(torch.tensor(kept_weights(problem), device=self._device)) if problem.pruned else weights


@contextmanager
def _ours(choice: Choice, place: OnCard) -> Iterator[Work]:
    from autotune.runtime.card import LoadedLayer

    noise = _Noise(problem := choice.algorithm.problem, place.tensors)
    # An operand's tensor may be wider than the layer, and of another type.
    tensors = {name: noise.flat(one.tensor) for name, one in problem.operands.items() if name != "weights"}
    tensors["weights"] = noise.weights("nchw")
    tensors["bias"][problem.out_channels :] = 1  # Any gains follow the biases, and in nearly all layers they are 1.
    stream, _ = current_stream(place.tensors)
    extents = {name: (one.data_ptr(), one.nbytes) for name, one in tensors.items()}
    layer = LoadedLayer(place.card, choice.plan, extents, stream)
    yield partial(layer.enqueue, stream)


@contextmanager
def _theirs(problem: Problem, device: torch.device, is_fused: bool) -> Iterator[Work]:
    noise = _Noise(problem, device)
    # PyTorch's kernel takes no slices.
    x, residual = (noise(*problem.operands[name].extents) for name in ("input", "output"))
    more = list(problem.along("output_padding")) if problem.transposed else []
    stride, dilation = (list(problem.along(name)) for name in ("stride", "dilation"))
    geometry = Geometry(stride, list(problem.pads), dilation, problem.groups, more, problem.padding_mode)
    if problem.has_constant_weights:
        plain = partial(in_pytorch, x, noise.weights(problem.layout), None, geometry, tf32=problem.precision == "tf32")
    else:
        second = noise(problem.groups, problem.gemm_k, problem.pixels, layout="nchw")
        plain = partial(torch.bmm, noise.weights("nchw").view(problem.groups, -1, problem.gemm_k), second)

    def work() -> None:
        """Inductor does a whole epilogue in one pass over the output, and a prologue in one over the input."""
        if problem.prologue:
            x.neg_()
        sums = plain()
        if problem.pool:
            sums = torch.nn.functional.max_pool2d(sums, problem.pool.kernel, STRIDE, problem.pool.padding)
        if is_fused and problem.epilogue.residual:
            sums.add_(residual if problem.has_constant_weights else sums)
        elif is_fused:
            sums.relu_()

    yield work
