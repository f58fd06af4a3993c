"""Times our layers beside PyTorch's on a card."""

import statistics
import struct
from functools import partial

import torch
from torch import Tensor
from torch.backends import cudnn

from autotune.graph.partition import Times
from autotune.layers.pruning import kept_weights
from autotune.problems.epilogue import RESIDUAL
from autotune.problems.pool import STRIDE
from autotune.problems.prologue import AFFINE
from autotune.runners import cache
from autotune.selection import Choice
from autotune.torch.geometry import Geometry, in_pytorch
from autotune.torch.options import memory_format_of
from autotune.torch.places import OnCard, current_stream

SAMPLES, REPEATS = 3, 6


def times(choice: Choice, place: OnCard, *, is_fused: bool) -> Times:
    """Measures a layer once, and then gives it from the cache on disk. `is_fused` says that it has an epilogue."""
    facts, pytorch = place.device.facts, (torch.__version__, cudnn.version(), cudnn.benchmark, cudnn.enabled, is_fused)
    key = "beside PyTorch", facts.name, facts.driver, repr(choice.algorithm.problem), choice.plan.digest, repr(pytorch)
    if not (stored := cache.get(key)):
        with torch.no_grad(), torch.autocast("cuda", enabled=False):
            stored = struct.pack("<2d", *_measure(choice, place, is_fused))
        cache.put(key, stored)
    return Times(*struct.unpack("<2d", stored))


def _measure(choice: Choice, place: OnCard, is_fused: bool) -> Times:
    from autotune.runners.cuda.stopwatch import Stopwatch
    from autotune.runtime.card import LoadedLayer

    problem, device = choice.algorithm.problem, place.tensors
    generator = torch.Generator(device).manual_seed(0)  # The program's own random numbers are left alone.

    def noise(*shape: int, layout: str = problem.layout) -> Tensor:
        values = torch.randn(shape, generator=generator, device=device, dtype=getattr(torch, problem.dtype))
        return values.contiguous(memory_format=memory_format_of(layout, len(shape)))

    given, output = problem.operands["input"], problem.operands["output"]
    x, y, residual = (noise(*one.tensor.extents) for one in (given, output, output))
    weights = noise(*problem.weights_shape, layout="nchw").div_(problem.gemm_k**0.5)
    if problem.pruned:
        weights.mul_(torch.tensor(kept_weights(problem), device=device))
    bias = noise(problem.elements["bias"])
    bias[problem.out_channels :] = 1  # Any gains are as nearly all layers have them.
    tensors = {"input": x, "weights": weights, "bias": bias, "output": y, RESIDUAL: residual}
    if problem.prologue:
        tensors[AFFINE] = noise(problem.elements[AFFINE], layout="nchw").float()
    stream, _ = current_stream(device)
    ours = LoadedLayer(place.card, choice.plan, {name: one.data_ptr() for name, one in tensors.items()}, stream)

    whole_x, whole_residual = noise(*given.extents), noise(*output.extents)  # PyTorch's kernel takes no slices.
    more = list(problem.along("output_padding")) if problem.transposed else []
    stride, dilation = (list(problem.along(name)) for name in ("stride", "dilation"))
    geometry = Geometry(stride, list(problem.pads), dilation, problem.groups, more, problem.padding_mode)
    in_layout = weights.contiguous(memory_format=memory_format_of(problem.layout, weights.dim()))
    plain = partial(in_pytorch, whole_x, in_layout, None, geometry, tf32=problem.precision == "tf32")
    if not problem.has_constant_weights:
        second = noise(problem.groups, problem.gemm_k, problem.pixels, layout="nchw")
        plain = partial(torch.bmm, weights.view(problem.groups, -1, problem.gemm_k), second)

    def theirs() -> None:
        """Inductor does a whole epilogue in one pass over the output, and a prologue in one over the input."""
        if problem.prologue:
            whole_x.neg_()
        sums = plain()
        if problem.pool:
            sums = torch.nn.functional.max_pool2d(sums, problem.pool.kernel, STRIDE, problem.pool.padding)
        if is_fused:
            sums.add_(
                whole_residual if problem.has_constant_weights else sums
            ) if problem.epilogue.residual else sums.relu_()

    time = partial(Stopwatch(place.card.gpu, stream).time, samples=SAMPLES, repeats=REPEATS)
    return Times(statistics.median(time(partial(ours.enqueue, stream))), statistics.median(time(theirs)))
