"""The custom operator `autotune::convolution`, which a converted layer calls and an exported program holds.

The input is [N, C, H, W], in any strides. The weights are [K, C / groups, R, S], or [C, K / groups, R, S] if the
convolution is transposed, and lack R if it is 1-D. In 3-D, both have a depth too. The weights and the bias are
converted to the input's type, and the residual is None. See `Geometry` and `Settings` for the rest.

In a traced graph it joins a region. Called by itself, it is a region of one node.
"""

import math
from collections.abc import Hashable
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils.flop_counter import register_flop_formula

from autotune.common.documents import context
from autotune.common.errors import AutotuneError, InputError
from autotune.runtime.convolution import remember
from autotune.runtime.sizes import Sizes
from autotune.torch import verdicts
from autotune.torch.geometry import Geometry, in_pytorch, layout_of, output_shape
from autotune.torch.options import Options, Settings, memory_format_of
from autotune.torch.places import is_capturing
from autotune.torch.policy import Policy
from autotune.torch.region import MAX_PLANNED
from autotune.torch.takeover import Takeover

MAX_LAYERS = 4096

#: While `layers` runs a model, this is its policy.
listing: ContextVar[Policy | None] = ContextVar("listing", default=None)
#: By a layer's settings: the kernels that it was given, and its takeover for each kind of operands.
_layers: dict[str, tuple[Sizes, dict[Hashable, tuple[Takeover, fx.Node]]]] = {}

_library = torch.library.Library("autotune", "FRAGMENT")
_library.define(
    "convolution(Tensor input, Tensor weight, Tensor? bias, Tensor? residual, "
    "SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups, SymInt[] output_padding, "
    "str padding_mode, str settings) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
)
convolution = torch.ops.autotune.convolution.default


def _run(x: Tensor, weight: Tensor, bias: Tensor | None, residual: None, *rest: Any) -> Tensor:
    *geometry, text = rest
    settings, tensors = Settings.from_json(text), [x, weight] if bias is None else [x, weight, bias]
    _refuse_gradients(settings, *tensors)
    policy = listing.get() or Policy(settings.options)
    sizes, known = _layers.get(text) or remember(_layers, text, (Sizes(), {}), MAX_LAYERS)
    kinds = ((one.shape, one.stride(), one.dtype, one.device, type(one)) for one in tensors)
    key = repr(geometry), residual is None, *kinds
    takeover, node = known.get(key) or remember(known, key, _take_over(tensors, residual, rest, policy), MAX_PLANNED)
    if latest := verdicts.converted.get(text):
        latest.verdict = partial(takeover.verdict, node)
    for region in takeover.regions:
        region.sizes = sizes
        return region([tensors[int(one.name[-1])] for one in (*region.inputs, *region.weights)], ())[0]
    verdict = takeover.verdict(node)
    if policy.lister:
        policy.lister((settings.name, verdict.reason), None)
    elif not policy.may_leave(x.device):
        raise InputError(f"layer {settings.name!r}: {verdict.reason}")
    y = in_pytorch(x, weight, bias, Geometry(*geometry), tf32=settings.options.precision == "tf32")
    return y.contiguous(memory_format=_format(x, weight, geometry[-1], settings.options))


def _take_over(tensors: list[Tensor], residual: None, rest: Any, policy: Policy) -> tuple[Takeover, fx.Node]:
    """Makes a graph of one call. Tensors with no data stand for the operands, so that it keeps none alive."""
    x, weight, bias = tensors[0], tensors[1], next(iter(tensors[2:]), None)
    if is_capturing(x.device):
        raise AutotuneError("a layer cannot be timed inside a CUDA graph; call the model once before capturing it")
    y, graph = _fake(x, weight, bias, residual, *rest), fx.Graph()
    operands = {graph.placeholder(f"operand{n}"): tensor for n, tensor in enumerate(tensors)}
    node = graph.call_function(convolution, (*[*operands, None][:3], None, *rest))
    graph.output(node)
    for one, tensor in (*operands.items(), (node, y)):
        one.meta["val"] = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
    weights = [one for one, tensor in operands.items() if isinstance(tensor, nn.Parameter)]
    return Takeover(graph, weights, x.device, policy, operands), node


def _fake(x: Tensor, weight: Tensor, bias: Tensor | None, residual: None, *rest: Any) -> Tensor:
    geometry, settings = Geometry(*rest[:-1]), Settings.from_json(rest[-1])
    _refuse_gradients(settings, x, weight, bias)  # Or a compiled backward pass would leave the layer out.
    with context(f"layer {settings.name!r}"):
        if (x.dim(), weight.dim()) not in ((4, 3), (4, 4), (5, 5)) or residual is not None:
            raise InputError(f"it cannot convolve an input of {list(x.shape)} with weights of {list(weight.shape)}")
        (channels, filters), shape = geometry.channels(weight.shape), output_shape(x.shape, weight.shape, geometry)
        if x.shape[1] != channels:
            raise InputError(f"its input has {x.shape[1]} channels, but its weights take {channels}")
        if bias is not None and bias.shape != (filters,):
            raise InputError(f"its bias must have one value for each of {filters} filters, not {list(bias.shape)}")
        if any(size < 1 for size in shape[2:]):
            raise InputError(f"its input of {list(x.shape)} is too small for its kernel; add padding")
        if any(one.device != x.device for one in (weight, bias) if one is not None):
            raise InputError(f"its input is on {x.device} and its weights are on {weight.device}; move one of them")
    memory_format = _format(x, weight, geometry.padding_mode, settings.options)
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=memory_format)


def _format(x: Tensor, weight: Tensor, padding_mode: str, options: Options) -> torch.memory_format:
    return memory_format_of(options.layout or layout_of(x, weight, padding_mode), x.dim())


def _refuse_gradients(settings: Settings, *tensors: Tensor | None) -> None:
    if torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors):
        raise AutotuneError(
            f"layer {settings.name!r} needs gradients here, and the tuned kernels only run forward; "
            "call the model under torch.no_grad(), or train the original one"
        )


def _flops(images: Any, weight: Any, *rest: Any, out_shape: Any) -> Any:
    """Counts operations from the shapes, as PyTorch counts those of its own convolutions."""
    *_, output_padding, _, _ = rest
    return 2 * math.prod(images if output_padding else out_shape) * math.prod(weight[1:])


_library.impl("convolution", torch.compiler.disable(_run), "CompositeExplicitAutograd")
torch.library.register_fake(convolution, _fake, lib=_library)
register_flop_formula(torch.ops.autotune.convolution)(_flops)
