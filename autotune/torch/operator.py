"""The custom operator `autotune::convolution`: a convolution with its epilogue.

The input and the residual are [N, C, H, W], in any strides. The weights are [K, C / groups, R, S], or
[C, K / groups, R, S] if the convolution is transposed, and lack R if it is 1-D. In 3-D, all three have a depth too.
The weights and the bias are converted to the input's type. See `Geometry` and `Settings` for the rest.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch.autograd import forward_ad, profiler
from torch.utils.flop_counter import register_flop_formula

from autotune.common.errors import AutotuneError
from autotune.torch.layer import layer_for
from autotune.torch.problems import Geometry, layout_of, output_shape
from autotune.torch.settings import Settings, memory_format_of

Function = TypeVar("Function", bound=Callable[..., Any])

# `torch.library.custom_op` would wrap each call in Python that takes longer than the launch.
_library = torch.library.Library("autotune", "DEF")
_library.define(
    "convolution(Tensor input, Tensor weight, Tensor? bias, Tensor? residual, "
    "SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups, SymInt[] output_padding, "
    "str padding_mode, str settings) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
)
convolution = torch.ops.autotune.convolution.default


def untraced(function: Function) -> Function:
    """Keeps Dynamo out of it and of all that it calls. Unlike `torch.compiler.disable`, this costs a call nothing."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


@untraced
def _run(x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, *rest: Any) -> Tensor:
    *geometry, settings = rest
    _refuse_gradients(settings, x, weight, bias, residual)
    return layer_for(settings).binding(x, weight, bias, residual, *geometry).run(x, weight, bias, residual)


def _fake(x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, *rest: Any) -> Tensor:
    *geometry, settings = rest
    _refuse_gradients(settings, x, weight, bias, residual)  # Or a compiled backward pass would leave the layer out.
    planar = Geometry(*geometry)
    layout = Settings.from_json(settings).options.layout or layout_of(x, weight, planar.padding_mode)
    shape = output_shape(x.shape, weight.shape, planar)
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=memory_format_of(layout, x.dim()))


def is_observed() -> bool:
    """Whether anything in PyTorch would notice a call of the operator: a mode, a transform, a tracer or a profiler."""
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._is_tracing()
        or profiler._is_profiler_enabled
    )


def _refuse_gradients(settings: str, *tensors: Tensor | None) -> None:
    if torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors):
        raise AutotuneError(
            f"layer {Settings.from_json(settings).name!r} needs gradients here, and the tuned kernels only run "
            "forward; call the model under torch.no_grad(), or train the original one"
        )


def _flops(images: Any, weight: Any, *rest: Any, out_shape: Any) -> Any:
    """From the shapes, counted as PyTorch counts its own convolutions."""
    *_, output_padding, _, _ = rest
    return 2 * math.prod(images if output_padding else out_shape) * math.prod(weight[1:])


_library.impl("convolution", _run, "CompositeExplicitAutograd")
torch.library.register_fake(convolution, _fake, lib=_library)
register_flop_formula(torch.ops.autotune.convolution)(_flops)
