"""What `convert` puts on a convolution module to send its calls to the operator. Dynamo can trace all of it."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from autotune.common.errors import AutotuneError, InputError
from autotune.layers.network import wrong_type
from autotune.torch import verdicts
from autotune.torch.geometry import (
    FORWARD,
    FUNCTIONS,
    TRANSPOSED,
    as_images,
    autocast_type,
    geometry_of_call,
    padded_convolution,
)
from autotune.torch.operator import convolution
from autotune.torch.options import PRECISIONS, Options, Settings
from autotune.torch.private import CONV_FORWARD, is_script_tracing, is_transformed, padding_of

#: The arguments of `torch.conv1d`, `conv2d` and `conv3d`, in order, and their defaults.
ARGUMENTS = {"input": None, "weight": None, "bias": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1}
#: Likewise for the transposed ones.
TRANSPOSED_ARGUMENTS = dict(list(ARGUMENTS.items())[:5], output_padding=0, groups=1, dilation=1)


class TunedLayer:
    """Stands in for a `method` of a convolution module, as an attribute of that module. Saved models name this class.

    For PyTorch's own modules that is the method which takes the weights. For others it is `forward`, which then runs
    as it is, or as it was `replaced` on the module, except for its calls of a convolution.
    """

    __module__ = "autotune.torch"

    def __init__(
        self, module: nn.Module, name: str, options: Mapping[str, Any], method: str, replaced: Callable[..., Any] | None
    ) -> None:
        self._module, self._name, self._options = module, name, Options.given(options)
        self.method, self.replaced = method, replaced
        self._settings = Settings(name=name, model=uuid.uuid4().hex, options=self._options).to_json()
        self.latest = verdicts.converted[self._settings] = verdicts.Latest()

    def __reduce__(self) -> tuple[Any, ...]:
        return TunedLayer, (self._module, self._name, asdict(self._options), self.method, self.replaced)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        module = self._module
        if self.method != CONV_FORWARD:
            with _Redirecting(self):
                if self.replaced is not None:
                    return self.replaced(*arguments, **keywords)
                return type(module).forward(module, *arguments, **keywords)
        if module.padding_mode == "zeros":
            function = FORWARD[len(module.kernel_size)]
            return self.convolve(function, *arguments, module.stride, module.padding, module.dilation, module.groups)
        geometry = module.stride, padding_of(module), module.dilation, module.groups, module.padding_mode
        return self.convolve(padded_convolution, *arguments, *geometry)

    def convolve(self, function: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Any, *geometry: Any) -> Tensor:
        """Does what `function` does, which is one of `FUNCTIONS`, or `padded_convolution`."""
        is_eager = not (torch.compiler.is_dynamo_compiling() or torch.compiler.is_exporting())
        if is_eager and is_script_tracing():
            self.refuse_scripting()
        reason = (is_eager and _subclass_among(x, weight, bias)) or self._why_not_ours(x, weight, bias)
        if reason and is_eager:
            self.latest.verdict = partial(verdicts.Verdict, reason)
        if reason or not _is_well_formed(function, x, weight, *geometry):  # PyTorch's own error says what is wrong.
            return function(x, weight, bias, *geometry)
        images = as_images(x.to(autocast_type(x)), weight)
        planar = geometry_of_call(function, weight.shape[2:], geometry)
        y = convolution(images, weight, bias, None, *planar, self._settings)
        y = y.squeeze(2) if weight.dim() == 3 else y
        return y if x.dim() == weight.dim() else y.squeeze(0)

    def _why_not_ours(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
        """The reason why PyTorch runs this call, if any. Types that cannot run raise an error."""
        if x.is_nested or x.layout != torch.strided or not x.numel() or not weight.numel():
            return "its input is empty, or not a dense tensor"
        if is_transformed():
            return "it runs under vmap or a derivative"
        place, dtype = f"layer {self._name!r}", autocast_type(x)
        if dtype not in PRECISIONS:
            raise InputError(f"{place}: {wrong_type(dtype)}")
        for operand in (weight, bias):
            if operand is not None and operand.dtype != dtype and autocast_type(operand) != dtype:
                raise InputError(f"{place}: its input is {dtype}, but its weights are {operand.dtype}")
        if weight.dtype == dtype and self._options.precision not in (None, *PRECISIONS[dtype]):
            raise InputError(f"{place}: precision {self._options.precision} does not take {dtype} tensors")
        return None

    def refuse_scripting(self) -> None:
        raise AutotuneError(
            f"layer {self._name!r} runs through Python, so TorchScript cannot hold it; "
            "trace or export the original model, or use torch.export"
        )


class _Redirecting(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, layer: TunedLayer) -> None:
        super().__init__()
        self._layer = layer

    def __torch_function__(self, function: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function not in FUNCTIONS:
            return function(*args, **kwargs or {})
        defaults = TRANSPOSED_ARGUMENTS if function in TRANSPOSED else ARGUMENTS
        named = {**defaults, **dict(zip(defaults, args, strict=False)), **(kwargs or {})}
        return self._layer.convolve(function, *named.values())


def _subclass_among(*operands: Tensor | None) -> str | None:
    others = (type(one).__name__ for one in operands if one is not None and type(one) not in (Tensor, nn.Parameter))
    return next((f"it is given a {name}, which has its own way to convolve" for name in others), None)


def _is_well_formed(function: object, x: Tensor, weight: Tensor, stride: Any, padding: Any, *_: Any) -> bool:
    if isinstance(padding, str) and function in TRANSPOSED:
        return False
    if isinstance(padding, str) and padding != "valid":
        steps = stride if isinstance(stride, (tuple, list)) else (stride,)
        if padding != "same" or any(step != 1 for step in steps):
            return False
    dimensions = weight.dim() if function is padded_convolution else FUNCTIONS[function]
    return bool(weight.dim() == dimensions and x.dim() in (dimensions, dimensions - 1))
