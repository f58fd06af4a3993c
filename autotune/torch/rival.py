"""PyTorch's own kernels for a layer, and the timing that decides whether they or ours run it on CUDA."""

import statistics
import struct
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.backends import cudnn
from torch.nn import functional

from autotune.layers.pruning import kept_weights
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import ActivationName, Residual
from autotune.runners import cache
from autotune.torch.kernels import Kernels
from autotune.torch.problems import padded_input
from autotune.torch.settings import Settings, memory_format_of

if TYPE_CHECKING:
    from autotune.torch.on_cuda import Card

SAMPLES, REPEATS = 3, 6

#: They work in place where PyTorch can.
ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    **{name: partial(getattr(functional, name), inplace=True) for name in ("relu6", "leaky_relu", "silu", "hardswish")},
    **{"relu": torch.relu_, "sigmoid": torch.sigmoid_, "tanh": torch.tanh_},
    **{"gelu": functional.gelu, "gelu_tanh": partial(functional.gelu, approximate="tanh")},
}


class Times(NamedTuple):
    ours_us: float
    pytorch_us: float


def convolution(problem: Problem, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """It uses TF32 if the problem allows that, whatever PyTorch's setting is."""
    stride, dilation, sides, axes = problem.along("stride"), problem.along("dilation"), problem.pads, len(problem.axes)
    padding, output_padding = sides[:axes], problem.output_padding if problem.transposed else (0,) * axes
    if padding != sides[axes:] or not problem.pads_with_zeros:
        x, padding = padded_input(x, problem), (0,) * axes
    if weight.dtype != x.dtype or (bias is not None and bias.dtype != x.dtype):
        weight, bias = weight.to(x.dtype), None if bias is None else bias.to(x.dtype)
    return torch._convolution(
        *(x, weight.unsqueeze(2) if weight.dim() == 3 else weight, bias),
        *(stride, padding, dilation, problem.transposed, output_padding, problem.groups),
        *(*_cudnn_flags(), problem.precision == "tf32"),
    )


def epilogue(y: Tensor, residual: Tensor | None, settings: Settings) -> Tensor:
    if residual is None:
        return _activated(y, settings.activation)
    if settings.residual_last:
        return _activated(y, settings.activation).add_(residual)
    return _activated(y.add_(residual), settings.activation)


def _activated(y: Tensor, activation: ActivationName) -> Tensor:
    name, *constants = activation if isinstance(activation, tuple) else [activation]
    return y if name is None else ACTIVATIONS[str(name)](y, *constants)


def _cudnn_flags() -> tuple[bool, bool, bool]:
    deterministic = torch._C._get_cudnn_deterministic() or torch.are_deterministic_algorithms_enabled()
    return torch._C._get_cudnn_benchmark(), deterministic, torch._C._get_cudnn_enabled()


def times(kernels: Kernels[Any], card: "Card", settings: Settings, *, has_bias: bool) -> Times:
    """They are measured once, and then come from the cache on disk."""
    choice, facts = kernels.choice, card.device.facts
    # Inductor does a whole epilogue in one pass over the output, and a lone bias within whatever comes next.
    adds_residual = choice.algorithm.problem.epilogue.residual != Residual.NONE
    activates, has_bias = settings.activation is not None, has_bias and not settings.compiled
    pytorch = torch.__version__, cudnn.version(), _cudnn_flags(), adds_residual, activates, has_bias
    key = "beside PyTorch", facts.name, facts.driver, repr(choice.algorithm.problem), choice.plan.digest, repr(pytorch)
    if not (stored := cache.get(key)):
        with torch.no_grad(), torch.autocast("cuda", enabled=False):
            stored = struct.pack("<2d", *_measure(kernels, card, adds_residual, activates, has_bias))
        cache.put(key, stored)
    return Times(*struct.unpack("<2d", stored))


def _measure(kernels: Kernels[Any], card: "Card", adds_residual: bool, activates: bool, has_bias: bool) -> Times:
    problem, device = kernels.choice.algorithm.problem, card.torch_device
    generator = torch.Generator(device).manual_seed(0)  # The program's own random numbers are left alone.

    def noise(*shape: int) -> Tensor:
        values = torch.randn(shape, generator=generator, device=device, dtype=kernels.dtype)
        return values.contiguous(memory_format=memory_format_of(problem.layout, len(shape)))

    x = noise(problem.batch, problem.in_channels, *problem.input_size)
    weight = noise(*problem.weights_shape).div_(problem.gemm_k**0.5)
    if problem.pruned:
        weight.mul_(torch.tensor(kept_weights(problem), device=device))
    bias = noise(problem.out_channels) if has_bias else None
    y = noise(problem.batch, problem.out_channels, *problem.output_size)
    residual = y.clone() if adds_residual else None

    def theirs() -> None:
        sums = convolution(problem, x, weight, bias)
        if residual is not None:
            sums.add_(residual)
        elif activates:
            sums.relu_()

    ours = partial(kernels.run, x, residual, kernels.prepare(weight, bias, lasting=False), y)
    runner = card.runner()
    return Times(
        *(statistics.median(runner.stopwatch.time(f, samples=SAMPLES, repeats=REPEATS)) for f in (ours, theirs))
    )
