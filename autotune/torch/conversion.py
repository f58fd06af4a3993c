"""`convert`: a copy of a model whose modules send their calls to our kernels."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from torch import nn

from autotune.common.errors import InputError
from autotune.torch.copying import frozen_copy
from autotune.torch.layer import TunedLayer
from autotune.torch.options import Options
from autotune.torch.private import COMPILED_CALL, CONV_FORWARD, REPLICATE
from autotune.torch.tracing import TunedModule

MODULES = nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d
#: `torch.jit.script` calls this attribute of each module first.
SCRIPTING_HOOK = "__prepare_scriptable__"
ATTRIBUTES = "forward", CONV_FORWARD, SCRIPTING_HOOK, COMPILED_CALL, REPLICATE


def convert(model: nn.Module, **options: Any) -> nn.Module:
    """A frozen copy of `model`, in evaluation mode, whose convolutions run through the tuned kernels.

    `options` are keywords of `autotune.Conv2d`, such as `device`, `db`, `precision` and `exact`. `freezing=True`
    promises that the copy's weights will not change after its first call.
    """
    check_module(model)
    checked = asdict(Options.given(options))
    with unconverted(model):
        converted = frozen_copy(model)
    if not any(isinstance(module, MODULES) for module in converted.modules()):
        message = f"the model has no {', '.join('nn.' + kind.__name__ for kind in MODULES)}, so it all stays in PyTorch"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    install(converted, checked)
    return converted


def install(model: nn.Module, options: Mapping[str, Any]) -> None:
    for name, module in model.named_modules():
        if isinstance(module, MODULES):
            method = CONV_FORWARD if _is_stock(module) else "forward"
            layer = TunedLayer(module, name or type(module).__name__, options, method, vars(module).get(method))
            vars(module).update({method: layer, SCRIPTING_HOOK: layer.refuse_scripting})
        elif any(isinstance(inner, MODULES) for inner in module.modules()):
            vars(module)[REPLICATE] = TunedModule(module, options).replicate


@contextmanager
def unconverted(model: nn.Module) -> Iterator[None]:
    """Inside it, a converted model is as it was before. Whatever is installed there is undone afterwards."""
    tables = [vars(module) for module in model.modules()]
    saved = [(attributes, {name: attributes[name] for name in attributes.keys() & ATTRIBUTES}) for attributes in tables]
    try:
        for attributes, own in saved:
            for name, value in own.items():
                if isinstance(getattr(value, "__self__", value), TunedLayer | TunedModule):
                    del attributes[name]
                if isinstance(value, TunedLayer) and value.replaced is not None:
                    attributes[name] = value.replaced
        yield
    finally:
        for attributes, own in saved:
            for name in ATTRIBUTES:
                attributes.pop(name, None)
            attributes.update(own)


def tuned_layer_of(module: nn.Module) -> TunedLayer | None:
    methods = (vars(module).get(name) for name in ("forward", CONV_FORWARD))
    return next((method for method in methods if isinstance(method, TunedLayer)), None)


def check_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError("TorchScript hides its convolutions; give the Python model, or export it to ONNX")


def _is_stock(module: nn.Module) -> bool:
    """Whether it is an `nn.Conv1d`, `nn.Conv2d` or `nn.Conv3d` with PyTorch's own methods."""
    stock = next((kind for kind in (nn.Conv1d, nn.Conv3d) if isinstance(module, kind)), nn.Conv2d)
    return all(
        method not in vars(module) and getattr(type(module), method, None) is getattr(stock, method)
        for method in ("forward", CONV_FORWARD)
    )
