"""Decides who runs a problem, we or PyTorch, and loads our kernels for it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyopencl as cl
import torch

from autotune.common.errors import AutotuneError, DeviceError, InputError, MissingExtraError
from autotune.devices import Device, choose_device
from autotune.plans.outcome import Failure
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import Epilogue, Residual, activation_named
from autotune.runners.base import Launcher
from autotune.runtime.choosing import LayerChoices, checked_choice
from autotune.runtime.convolution import device_failed
from autotune.runtime.placement import Placement
from autotune.selection import Choice
from autotune.selection.warning import warn_once
from autotune.torch import rival
from autotune.torch.kernels import Kernels
from autotune.torch.on_opencl import OpenclKernels
from autotune.torch.problems import is_nvidia
from autotune.torch.settings import Options, Settings

if TYPE_CHECKING:
    from autotune.torch.on_cuda import Card


@dataclass(frozen=True)
class Assignment:
    reason: str
    problem: Problem | None = None
    #: None if PyTorch runs it.
    kernels: Kernels[Any] | None = None
    #: Our best kernel for it, even if PyTorch's is faster.
    choice: Choice | None = None
    times: rival.Times | None = None
    #: The names of the modules that a converted layer's call included.
    fused: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Call:
    """All that an assignment depends on."""

    problem: Problem
    #: Where the tensors are.
    device: torch.device
    settings: Settings
    has_bias: bool
    has_residual: bool


def assign(call: Call, layer: LayerChoices) -> Assignment:
    """It may build kernels, check them and time them."""
    try:
        return _assign(call, layer)
    except AutotuneError as error:
        # Off CUDA, a converted layer is there to run on the OpenCL device, whatever PyTorch could do.
        must_be_ours = call.settings.options.insists or not (call.settings.compiled or is_nvidia(call.device))
        if must_be_ours and not _was_left_to_pytorch(call.problem):
            raise
        if call.settings.options.device is not None and isinstance(error, InputError):
            raise
        if isinstance(error, DeviceError | MissingExtraError):
            warn_once(f"{error}. Until then, PyTorch runs the convolutions.")
        return Assignment(str(error), call.problem)


def _was_left_to_pytorch(problem: Problem) -> bool:
    """By the first release, whatever the options. Its programs must still run."""
    return problem.kind != "2-D" or problem.precision == "bf16"


def _assign(call: Call, layer: LayerChoices) -> Assignment:
    try:
        card = _card(call.device, call.settings.options)
        return _on_cuda(call, layer, card) if card else _on_opencl(call, layer)
    except (cl.Error, Failure) as error:
        raise device_failed(error) from error


def _on_opencl(call: Call, layer: LayerChoices) -> Assignment:
    context = Placement(call.settings.options.device).queue_context(None)
    with context.lock:
        choice, constants = _choose(call, layer, context.device, context.opencl)
        kernels = OpenclKernels(choice, context, constants)
    return Assignment(f"we have a kernel for it on {context.device.facts.name}", call.problem, kernels, choice)


def _on_cuda(call: Call, layer: LayerChoices, card: "Card") -> Assignment:
    from autotune.torch.on_cuda import CudaKernels

    choice, constants = _choose(call, layer, card.device, card.launcher)
    kernels = CudaKernels(choice, card, constants)
    if call.settings.options.insists:
        return Assignment("the options ask for what only our kernels promise", call.problem, kernels, choice)
    times = rival.times(kernels, card, call.settings, has_bias=call.has_bias)
    if times.pytorch_us < times.ours_us:
        return Assignment("PyTorch's kernel is faster", call.problem, None, choice, times)
    return Assignment("our kernel is faster", call.problem, kernels, choice, times)


def _choose(call: Call, layer: LayerChoices, device: Device, through: cl.Context | Launcher) -> tuple[Choice, bytes]:
    """With the activation's constants."""
    options = call.settings.options
    activation, constants = activation_named(call.settings.activation)
    order = Residual.AFTER if call.settings.residual_last else Residual.BEFORE
    epilogue = Epilogue(activation, order if call.has_residual else Residual.NONE)
    choice = checked_choice(
        *(replace(call.problem, epilogue=epilogue), device, options.limits, options.database, through),
        exact=options.exact,
        preparing=False,
        layer=layer,
    )
    return choice, bytes(constants)


def _card(device: torch.device, options: Options) -> "Card | None":
    """The card that holds the tensors, unless they must go through the host to reach the OpenCL device."""
    if not is_nvidia(device):
        return None
    wanted = None if options.device is None else choose_device(options.device)
    if wanted and "NVIDIA" not in wanted.facts.vendor:
        return None
    from autotune.torch.on_cuda import card_of  # Only CUDA tensors need the cuda extra.

    card = card_of(device)
    return card if wanted is None or wanted.opencl == card.device.opencl else None
