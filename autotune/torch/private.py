"""All that we use of PyTorch's private names. Each is imported at its first use, since the compiler is slow to load."""

import pkgutil
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import fx, nn
from torch.autograd import forward_ad

from autotune.common.errors import AutotuneError

NAMES = {
    "aot_autograd": "torch._dynamo.backends.common:aot_autograd",
    "aot_config": "torch._functorch.config",
    "compile_fx": "torch._inductor.compile_fx:compile_fx",
    "compile_fx_inner": "torch._inductor.compile_fx:compile_fx_inner",
    "convolution": "torch:_convolution",
    "current_raw_stream": "torch._C:_cuda_getCurrentRawStream",
    "DynamoError": "torch._dynamo.exc:TorchDynamoException",
    "inductor": "torch._inductor",
    "inductor_config": "torch._inductor.config",
    "make_boxed": "torch._functorch.aot_autograd:make_boxed_func",
    "min_cut_partition": "torch._functorch.partitioners:min_cut_rematerialization_partition",
    "register_backend": "torch._dynamo:register_backend",
    "suggest_memory_format": "torch._prims_common:suggest_memory_format",
    "tracing": "torch._guards:tracing",
    "TracingContext": "torch._guards:TracingContext",
    "without_fake_tensors": "torch._subclasses.fake_tensor:unset_fake_temporarily",
}
#: Attributes of a module: what a call runs in the place of the module, a convolution's method that takes its weights,
#: and the method that copies a module for `nn.DataParallel`.
COMPILED_CALL, CONV_FORWARD, REPLICATE = "_compiled_call_impl", "_conv_forward", "_replicate_for_data_parallel"
#: How Dynamo refuses a call while FX traces. In PyTorch 2.11, that includes the time that another thread compiles.
REFUSED_UNDER_FX = "using FX to symbolically trace"


def __getattr__(name: str) -> Any:
    if name not in NAMES:
        raise AttributeError(name)
    return globals().setdefault(name, _resolved(NAMES[name]))


def _resolved(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        raise AutotuneError(
            f"PyTorch {torch.__version__} has no {path.replace(':', '.')}, which this release of autotune needs; "
            "install PyTorch 2.11 to 2.14, or update autotune"
        ) from None


is_script_tracing = _resolved("torch._C:_is_tracing")
_are_transforms_active = _resolved("torch._C:_are_functorch_transforms_active")
_dispatch_modes = _resolved("torch._C:_len_torch_dispatch_stack")
call_with_hooks = _resolved("torch.nn:Module._call_impl")
_hooks_after, _hooks_before = attrgetter("_forward_hooks"), attrgetter("_forward_pre_hooks")
_global_hooks = [_resolved(f"torch.nn.modules.module:_global_forward{kind}_hooks") for kind in ("", "_pre")]
for _path in (f"nn:Module.{COMPILED_CALL}", f"nn:Conv2d.{CONV_FORWARD}", "autograd.forward_ad:_current_level"):
    _resolved(f"torch.{_path}")


def is_transformed() -> bool:
    """Whether this runs under `vmap` or a forward derivative."""
    return bool(_are_transforms_active() or forward_ad._current_level >= 0)


def is_observed() -> bool:
    """Whether a transform, a tracer or a mode expects to see each operator."""
    return bool(is_transformed() or is_script_tracing() or _dispatch_modes())


def has_hooks(modules: Sequence[nn.Module]) -> bool:
    """Whether a call of any of them would run a forward hook."""
    return any(_global_hooks) or any(map(_hooks_after, modules)) or any(map(_hooks_before, modules))


def children_of(module: nn.Module) -> dict[str, nn.Module]:
    """The live table of its submodules."""
    return module._modules  # type: ignore[no-any-return]


def padding_of(convolution: nn.Module) -> tuple[int, ...]:
    """A convolution module's padding, as `functional.pad` takes it."""
    return tuple(convolution._reversed_padding_repeated_twice)


def uncompiled(model: nn.Module) -> nn.Module:
    """The model inside what `torch.compile` returned."""
    return children_of(model).get("_orig_mod", model)


def backends_of(model: nn.Module) -> Iterator[Any]:
    """The wrappers around the backend of what `torch.compile` returned. The last has `compiler_fn` and `kwargs`."""
    wrapper = getattr(vars(model).get("dynamo_ctx"), "callback", None)
    while wrapper := getattr(wrapper, "_torchdynamo_orig_backend", None):
        yield wrapper


def expression_of(size: Any) -> Any:
    """A symbolic size as a SymPy expression. Using that adds no guard."""
    return size.node.expr


def symbols_of(graph: fx.Graph) -> tuple[dict[Any, fx.Node], dict[Any, int]]:
    """For each symbol that does not depend on the data: the graph's input that gives it, and its traced value."""
    values = {one: one.meta.get("val") for one in graph.find_nodes(op="placeholder")}
    inputs = {one: value.node for one, value in values.items() if isinstance(value, torch.SymInt)}
    known = {one: size for one, size in inputs.items() if size.has_hint() and size.expr.is_Symbol}
    return {size.expr: one for one, size in known.items()}, {size.expr: int(size.hint) for size in known.values()}
