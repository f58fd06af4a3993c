"""What `convert` puts on a convolution module to send its calls to the operator. Dynamo can trace all of it."""

import sys
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode

from autotune.common.errors import AutotuneError, InputError
from autotune.layers.network import wrong_type
from autotune.problems.epilogue import ActivationName
from autotune.runtime.convolution import remember
from autotune.torch import batch_norms, streams
from autotune.torch.assigning import Assignment
from autotune.torch.consumers import consumers_of
from autotune.torch.derived import is_watchable
from autotune.torch.fusion import UNFUSED, Fusion, fusion_of
from autotune.torch.guard import Guard
from autotune.torch.layer import MAX_INPUTS, MAX_LAYERS, Binding, layer_for
from autotune.torch.operator import convolution, is_observed, untraced
from autotune.torch.problems import (
    FORWARD,
    FUNCTIONS,
    as_images,
    autocast_type,
    geometry_of_call,
    is_transposed,
    padded_convolution,
)
from autotune.torch.recorded import RecordedCall
from autotune.torch.settings import PRECISIONS, Options, Settings
from autotune.torch.skipping import skip

#: The arguments of `torch.conv1d`, `conv2d` and `conv3d`, in order, and their defaults.
ARGUMENTS = {"input": None, "weight": None, "bias": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1}
#: Likewise for the transposed ones.
TRANSPOSED_ARGUMENTS = {
    **{"input": None, "weight": None, "bias": None, "stride": 1, "padding": 0},
    **{"output_padding": 0, "groups": 1, "dilation": 1},
}
#: `torch.jit.script` calls this attribute of each module first.
SCRIPTING_HOOK = "__prepare_scriptable__"


def named(function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    defaults = TRANSPOSED_ARGUMENTS if is_transposed(function) else ARGUMENTS
    return {**defaults, **dict(zip(defaults, arguments, strict=False)), **keywords}


class Tuned:
    """Stands in for one method of a module, as an attribute of that module."""

    #: The name of the method.
    replaces: str

    def __init__(self, module: nn.Module, name: str, options: Options) -> None:
        self._module, self._name, self._options = module, name, options
        #: What the module itself had under that name, such as an adapter's `forward`.
        self.replaced: Callable[..., Any] | None = vars(module).get(self.replaces)
        self._identify()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_calls": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"replaced": None} | state)
        if isinstance(self._options, dict):  # As the first release saved them.
            self._options = Options.given(self._options)
        self._identify()

    def _identify(self) -> None:
        self.settings = Settings(name=self._name, model=uuid.uuid4().hex, options=self._options).to_json()
        self._may_fuse = not self._options.insists
        self._calls: dict[Hashable, RecordedCall] = {}

    def convolve(self, function: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Any, *geometry: Any) -> Tensor:
        """Does what `function` does, which is one of `FUNCTIONS`, or `padded_convolution`."""
        if not torch.compiler.is_compiling():
            return self._eagerly(function, x, weight, bias, geometry, ())
        if self._why_not_ours(function, x, weight, bias) or not _is_well_formed(function, x, weight, *geometry):
            return function(x, weight, bias, *geometry)
        return _through_operator(function, x, weight, bias, geometry, self.settings)

    @untraced
    def _eagerly(
        self, function: Any, x: Tensor, weight: Tensor, bias: Any, geometry: Any, consumers: Sequence[Any]
    ) -> Tensor:
        if type(x) is not Tensor or x.is_nested or is_observed():
            return self._in_full(function, x, weight, bias, geometry, UNFUSED)[0]
        # The recorded call checks the rest. The shapes and the weights' id only tell apart calls that take turns.
        key: Hashable = (
            function,
            geometry,
            bias is None,
            torch.is_grad_enabled(),
            torch._C._is_any_autocast_enabled() and autocast_type(x),
            x.shape,
            id(weight) if type(weight) is nn.Parameter else weight.shape,
            *map(id, consumers),
        )
        try:
            call = self._calls.get(key)
        except TypeError:  # There is a list in the geometry.
            call = key = None
        if call is not None and (y := call.repeat(x, weight, bias, consumers)) is not None:
            return y

        guard = Guard(forget := partial(self._calls.pop, key, None))
        fusion = fusion_of(consumers, weight, guard)
        y, binding = self._in_full(function, x, weight, bias, geometry, fusion)
        if key and binding and (not fusion.statistics or all(map(is_watchable, fusion.sources(weight, bias)))):
            layer = layer_for(self.settings)
            call = RecordedCall(binding, (x, weight, bias), fusion, guard, reports_to=layer, forget=forget)
            remember(self._calls, key, call, MAX_INPUTS)
        return y

    def _in_full(
        self, function: Any, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Any, wanted: Fusion
    ) -> tuple[Tensor, Binding | None]:
        """Makes every check and goes through the operator. It gives the binding too, if that alone can repeat this."""
        if torch._C._is_tracing():
            raise self._no_torchscript()
        if reason := _subclass_among(x, weight, bias) or self._why_not_ours(function, x, weight, bias):
            layer_for(self.settings).latest = Assignment(reason)
        if reason or not _is_well_formed(function, x, weight, *geometry):  # PyTorch's own error says what is wrong.
            return function(x, weight, bias, *geometry), None

        fusion = wanted if _can_fuse(x, weight, bias, wanted) else UNFUSED
        if fusion.statistics and streams.is_capturing(x.device):
            # A graph must see later writes, so nothing is folded. The kernels that are ready expect a bias.
            bias = weight.new_zeros(len(weight)) if bias is None else bias
            y = _through_operator(function, x, weight, bias, geometry, self.settings)
            skip(fusion.modules[:1], y := batch_norms.without_cudnn(y, fusion))
            return y, None
        operands = batch_norms.folded(weight, bias, fusion) if fusion.statistics else (weight, bias)
        settings = _with_activation(self.settings, fusion.activation)
        y = _through_operator(function, x, *operands, geometry, settings)
        if fusion.modules and (assignment := layer_for(settings).latest):
            layer_for(self.settings).latest = replace(assignment, fused=fusion.names)

        def binding(settings: str) -> Binding:
            planar = geometry_of_call(function, weight.shape[2:], geometry)
            return layer_for(settings).binding(as_images(x.to(y.dtype), weight), *operands, None, *planar)

        if fusion.statistics and fusion.activation and streams.can_capture(x.device):
            binding(self.settings)  # A CUDA graph fuses neither, and so needs the kernels without the activation.
        skip(fusion.modules, y)
        is_direct = x.dim() == weight.dim() > 3 and y.dtype == x.dtype and fusion is wanted
        is_ordinary = not (x.is_meta or x.is_neg() or x._is_zerotensor() or is_observed())
        return y, binding(settings) if is_direct and is_ordinary and not streams.is_capturing(x.device) else None

    def _why_not_ours(self, function: object, x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
        if x.is_nested or x.layout != torch.strided or not x.numel() or not weight.numel():
            return "its input is empty, or not a dense tensor"
        if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return "it runs under vmap or a derivative"
        fault = self._fault_of_types(x, weight, bias)
        # The first release left 3-D and transposed layers to PyTorch, and its programs must still run.
        if fault and weight.dim() < 5 and not is_transposed(function):
            raise InputError(f"layer {self._name!r}: {fault}")
        return fault

    def _fault_of_types(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
        dtype = autocast_type(x)
        if dtype not in PRECISIONS:
            return str(wrong_type(dtype))
        for operand in (weight, bias):
            if operand is not None and operand.dtype != dtype and autocast_type(operand) != dtype:
                return f"its input is {dtype}, but its weights are {operand.dtype}"
        if weight.dtype == dtype and self._options.precision not in (None, *PRECISIONS[dtype]):
            return f"precision {self._options.precision} does not take {dtype} tensors"
        return None

    def _no_torchscript(self) -> AutotuneError:
        return AutotuneError(
            f"layer {self._name!r} runs through Python, so TorchScript cannot hold it; "
            "trace or export the original model, or use torch.export"
        )

    def refuse_scripting(self) -> None:
        raise self._no_torchscript()


def _can_fuse(x: Tensor, weight: Tensor, bias: Tensor | None, fusion: Fusion) -> bool:
    is_batch = not x.is_meta and x.dim() == weight.dim()
    return is_batch and (not fusion.statistics or batch_norms.can_fold(weight, bias, fusion))


@lru_cache(maxsize=MAX_LAYERS)
def _with_activation(settings: str, activation: ActivationName) -> str:
    return replace(Settings.from_json(settings), activation=activation).to_json() if activation else settings


def _through_operator(
    function: Any, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Any, settings: str
) -> Tensor:
    images = as_images(x.to(autocast_type(x)), weight)
    y = convolution(images, weight, bias, None, *geometry_of_call(function, weight.shape[2:], geometry), settings)
    if weight.dim() == 3:
        y = y.squeeze(2)
    return y if x.dim() == weight.dim() else y.squeeze(0)


def _subclass_among(*operands: Tensor | None) -> str | None:
    others = (type(one).__name__ for one in operands if one is not None and type(one) not in (Tensor, nn.Parameter))
    return next((f"it is given a {name}, which has its own way to convolve" for name in others), None)


def _is_well_formed(function: object, x: Tensor, weight: Tensor, *geometry: Any) -> bool:
    (stride, padding, *_), dimensions = (
        geometry,
        weight.dim() if function is padded_convolution else FUNCTIONS[function],
    )
    if isinstance(padding, str) and is_transposed(function):
        return False
    if isinstance(padding, str) and padding != "valid":
        steps = stride if isinstance(stride, (tuple, list)) else (stride,)
        if padding != "same" or any(step != 1 for step in steps):
            return False
    return bool(weight.dim() == dimensions and x.dim() in (dimensions, dimensions - 1))


class TunedConvForward(Tuned):
    """For a module whose `forward` is PyTorch's own, which hands its weights to `_conv_forward`."""

    replaces = "_conv_forward"

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if torch.compiler.is_compiling():
            function, geometry = self._function_and_geometry()
            return self.convolve(function, x, weight, bias, *geometry)
        return self._with_consumers(x, weight, bias)

    @untraced
    def _with_consumers(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        consumers = consumers_of(self._module, sys._getframe(2)) if self._may_fuse else ()
        function, geometry = self._function_and_geometry()
        return self._eagerly(function, x, weight, bias, geometry, consumers)

    def _function_and_geometry(self) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
        module = self._module
        if module.padding_mode == "zeros":
            return FORWARD[len(module.kernel_size)], (module.stride, module.padding, module.dilation, module.groups)
        padding = tuple(module._reversed_padding_repeated_twice)
        return padded_convolution, (module.stride, padding, module.dilation, module.groups, module.padding_mode)


class TunedForward(Tuned):
    """For any other module: it runs the module's own `forward`, and takes over only its calls of a convolution."""

    replaces = "forward"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with _Redirecting(self):
            if self.replaced is not None:
                return self.replaced(*arguments, **keywords)
            return type(self._module).forward(self._module, *arguments, **keywords)


class _Redirecting(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tuned: Tuned) -> None:
        super().__init__()
        self._tuned = tuned

    def __torch_function__(self, function: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function in FUNCTIONS:
            return self._tuned.convolve(function, *named(function, args, kwargs or {}).values())
        return function(*args, **kwargs or {})


def tuned_of(module: nn.Module) -> Tuned | None:
    methods = (vars(module).get(kind.replaces) for kind in (TunedForward, TunedConvForward))
    return next((method for method in methods if isinstance(method, Tuned)), None)


def is_stock(module: nn.Module) -> bool:
    """Whether it is an `nn.Conv1d`, `nn.Conv2d` or `nn.Conv3d` with PyTorch's own methods."""
    stock = next((kind for kind in (nn.Conv1d, nn.Conv3d) if isinstance(module, kind)), nn.Conv2d)
    return all(
        method not in vars(module) and getattr(type(module), method, None) is getattr(stock, method)
        for method in ("forward", "_conv_forward")
    )


def install(module: nn.Module, name: str, options: Options) -> None:
    tuned = (TunedConvForward if is_stock(module) else TunedForward)(module, name, options)
    vars(module).update({tuned.replaces: tuned, SCRIPTING_HOOK: tuned.refuse_scripting})


@contextmanager
def uninstalled(model: nn.Module) -> Iterator[None]:
    """Inside it, a converted model is as it was before."""
    with ExitStack() as undo:
        for module in model.modules():
            if tuned := tuned_of(module):
                attributes = vars(module)
                ours = attributes.keys() & {tuned.replaces, SCRIPTING_HOOK}
                undo.callback(attributes.update, {name: attributes.pop(name) for name in ours})
                if tuned.replaced is not None:
                    attributes[tuned.replaces] = tuned.replaced
        yield


def check_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError("TorchScript hides its convolutions; give the Python model, or export it to ONNX")


def uncompiled(model: nn.Module) -> nn.Module:
    """The model inside what `torch.compile` returned."""
    return model._modules.get("_orig_mod", model)
