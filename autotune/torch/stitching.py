"""The graph that is left when each region has become one call. It is valid while the regions live."""

import hashlib
import itertools
import weakref
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from autotune.graph.aten.nodes import stitched, traced
from autotune.torch.region import Region
from autotune.torch.takeover import Takeover

#: Inductor's code calls a region by its key here.
_regions: "weakref.WeakValueDictionary[str, Region]" = weakref.WeakValueDictionary()

_library = torch.library.Library("autotune", "FRAGMENT")
_library.define("region(Tensor[] tensors, SymInt[] sizes, str key) -> Tensor[]", tags=(torch.Tag.pt2_compliant_tag,))


def run_region(tensors: Sequence[Tensor], sizes: Sequence[int], key: str) -> list[Tensor]:
    return _regions[key](tensors, sizes)


def _fake(tensors: Sequence[Tensor], sizes: Sequence[Any], key: str) -> list[Tensor]:
    return [y.new_empty_strided(y.shape, y.stride()) for y in map(traced, _regions[key].part.outputs)]


_library.impl("region", run_region, "CompositeExplicitAutograd")
torch.library.register_fake("autotune::region", _fake, lib=_library)


def with_regions(
    module: fx.GraphModule, takeovers: Collection[Takeover], *, for_inductor: bool
) -> tuple[fx.GraphModule, bool]:
    """The new graph, and whether it is for Inductor, which it is only if it computes anything outside its regions."""
    parts = [
        (region.part, ([*region.inputs, *region.weights], list(takeover.sizes.values()), _registered(region)))
        for takeover in takeovers
        for region in takeover.regions
    ]
    floating = {node for takeover in takeovers for node in takeover.floating}
    graph, computes = stitched(module.graph, floating, parts, run_region)
    for call in graph.find_nodes(op="call_function", target=run_region) if computes and for_inductor else ():
        call.target = torch.ops.autotune.region.default
    return fx.GraphModule(module, graph), computes and for_inductor


def _registered(region: Region) -> str:
    """A key that is the same in every process, so that Inductor finds the graph in its cache."""
    results = [(y.dtype, y.shape, y.stride()) for y in map(traced, region.part.outputs)]
    digest = hashlib.sha256(repr(results).encode()).hexdigest()[:16]
    keys = (f"{digest} {number}" for number in itertools.count())
    return next(key for key in keys if _regions.setdefault(key, region) is region)
