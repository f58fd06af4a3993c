"""Keeps `interpolate` whole while a graph is traced to ATen, which would spell it as dozens of gathers and sums."""

import inspect
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

MODES = ("nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic")

_library = torch.library.Library("autotune", "FRAGMENT")
_library.define(
    "resize(Tensor x, SymInt[]? size, float[]? factors, str mode, bool? aligned, ScalarType dtype) -> Tensor"
)


def resize(x: Tensor, size: Any, factors: Any, mode: str, aligned: bool | None, dtype: torch.dtype) -> Tensor:
    return functional.interpolate(x.to(dtype), size, factors, mode, aligned)


_library.impl("resize", resize, "CompositeExplicitAutograd")
torch.library.register_fake("autotune::resize", resize, lib=_library)


def keep_resizing_whole(graph: fx.Graph) -> None:
    """Rewrites the calls in a graph of Dynamo's that need no gradients, and that we can run."""
    for node in graph.find_nodes(op="call_function", target=functional.interpolate):
        given, y = inspect.signature(node.target).bind(*node.args, **node.kwargs).arguments, node.meta["example_value"]
        size, factors = (_per_axis(given.get(name), y.dim() - 2) for name in ("size", "scale_factor"))
        is_plain = not (y.requires_grad or given.get("antialias") or given.get("recompute_scale_factor"))
        if is_plain and (mode := given.get("mode", "nearest")) in MODES and _are_numbers(factors):
            node.target, node.kwargs = torch.ops.autotune.resize.default, {}
            node.args = given["input"], size, factors, mode, given.get("align_corners"), y.dtype


def _per_axis(value: Any, axes: int) -> Any:
    example = value.meta["example_value"] if isinstance(value, fx.Node) else value
    return value if value is None or isinstance(example, tuple | list) else [value] * axes


def _are_numbers(factors: Any) -> bool:
    return factors is None or (
        isinstance(factors, tuple | list) and all(isinstance(one, int | float) for one in factors)
    )
