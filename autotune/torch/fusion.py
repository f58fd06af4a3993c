"""Decides which of a converted convolution's consumers its kernel can stand in for."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from autotune.problems.epilogue import ActivationName
from autotune.torch.guard import Guard
from autotune.torch.skipping import is_skipping

#: By the dimensions of the convolution's weights.
BATCH_NORMS = {3: nn.BatchNorm1d, 4: nn.BatchNorm2d, 5: nn.BatchNorm3d}
#: Those that have no options.
ACTIVATIONS = {nn.ReLU: "relu", nn.SiLU: "silu", nn.Hardswish: "hardswish", nn.Sigmoid: "sigmoid", nn.Tanh: "tanh"}
GELUS = {"none": "gelu", "tanh": "gelu_tanh"}
MAX_SLOPE = torch.finfo(torch.float16).max
HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


@dataclass(frozen=True)
class Fusion:
    """A batch norm in evaluation mode, an activation, both or neither."""

    modules: tuple[nn.Module, ...] = ()
    #: The batch norm's scale, shift, mean and variance, of which the first two may be None.
    statistics: tuple[Tensor | None, Tensor | None, Tensor, Tensor] | tuple[()] = ()
    epsilon: float = 0.0
    activation: ActivationName = None

    @property
    def names(self) -> tuple[str, ...]:
        activation = self.activation[0] if isinstance(self.activation, tuple) else self.activation
        return tuple(name for name in ("batch_norm" if self.statistics else None, activation) if name)

    def sources(self, weight: Tensor, bias: Tensor | None) -> list[Tensor]:
        """The model's tensors that the output depends on."""
        return [one for one in (weight, bias, *self.statistics) if one is not None]


UNFUSED = Fusion()


def fusion_of(consumers: Iterable[nn.Module | None], weight: Tensor, guard: Guard) -> Fusion:
    """Only PyTorch's own classes count, and not their subclasses."""
    fusion = UNFUSED
    for module in consumers:
        if not isinstance(module, nn.Module):
            break
        kind = guard.class_of(module)
        if fusion is UNFUSED and type(weight) is nn.Parameter and kind is BATCH_NORMS.get(weight.dim()):
            if (fusion := _batch_norm(module, guard)) is UNFUSED:
                break
        elif (activation := _activation(kind, module, guard)) and _is_unaltered(module, guard):
            return replace(fusion, modules=(*fusion.modules, module), activation=activation)
        else:
            break
    return fusion


def _batch_norm(module: nn.Module, guard: Guard) -> Fusion:
    attribute = partial(guard.get, vars(module))
    if attribute("training") or not _is_unaltered(module, guard):
        return UNFUSED
    parameters, buffers = attribute("_parameters"), attribute("_buffers")
    mean, variance = guard.get(buffers, "running_mean"), guard.get(buffers, "running_var")
    scale, shift = guard.get(parameters, "weight"), guard.get(parameters, "bias")
    if mean is None or variance is None:
        return UNFUSED
    for name, tensor in (("weight", scale), ("bias", shift)):
        if tensor is None and not guard.ask(parameters.__contains__, name):  # It has been made another attribute.
            return UNFUSED
    return Fusion((module,), (scale, shift, mean, variance), attribute("eps"))


def _activation(kind: type[Any], module: nn.Module, guard: Guard) -> ActivationName:
    attribute = partial(guard.get, vars(module))
    if kind in (nn.ReLU6, nn.Hardtanh):
        return "relu6" if (attribute("min_val"), attribute("max_val")) == (0, 6) else None
    if kind is nn.LeakyReLU:
        slope = attribute("negative_slope")
        return ("leaky_relu", float(slope)) if isinstance(slope, int | float) and abs(slope) < MAX_SLOPE else None
    return GELUS.get(attribute("approximate")) if kind is nn.GELU else ACTIVATIONS.get(kind)


def _is_unaltered(module: nn.Module, guard: Guard) -> bool:
    """Whether a call of it runs its class's `forward`, and nothing else."""
    attribute = partial(guard.get, vars(module))
    if guard.ask(any, [attribute(name) for name in HOOKS]) or attribute("_compiled_call_impl"):
        return False
    return (forward := attribute("forward")) is None or is_skipping(forward)
