"""The graph that is left when each region has become one call."""

import hashlib
import itertools
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import SymInt, Tensor, fx

from autotune.graph.aten import is_view, operator_of
from autotune.torch import private
from autotune.torch.nodes import traced
from autotune.torch.region import Region
from autotune.torch.resizing import resize
from autotune.torch.takeover import Takeover

#: Inductor's code calls a region by its key here.
_regions: "weakref.WeakValueDictionary[str, Region]" = weakref.WeakValueDictionary()

_library = torch.library.Library("autotune", "FRAGMENT")
_library.define("region(Tensor[] tensors, SymInt[] sizes, str key) -> Tensor[]", tags=(torch.Tag.pt2_compliant_tag,))


def run_region(tensors: Sequence[Tensor], sizes: Sequence[int], key: str) -> list[Tensor]:
    return _regions[key](tensors, sizes)


def _fake(tensors: Sequence[Tensor], sizes: Sequence[Any], key: str) -> list[Tensor]:
    return [y.new_empty_strided(y.shape, y.stride()) for y in map(traced, _regions[key].outputs)]


_library.impl("region", run_region, "CompositeExplicitAutograd")
torch.library.register_fake("autotune::region", _fake, lib=_library)


def stitched(
    module: fx.GraphModule, takeovers: Sequence[Takeover], *, for_inductor: bool
) -> tuple[fx.GraphModule, bool]:
    """The new graph, and whether it computes anything outside its regions. It is valid while the takeovers live."""
    graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    floating = {node for takeover in takeovers for node in takeover.floating}
    ends, members = {}, set[fx.Node]()
    for takeover in takeovers:
        for region in takeover.regions:
            members.update(own := [node for node in region.nodes if node not in floating])
            ends[own[-1]] = region, list(takeover.sizes.values())

    def copy(node: fx.Node) -> fx.Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy)
            if operator_of(node) == "autotune.resize":
                copies[node].target = resize
        return copies[node]

    calls = []
    for node in module.graph.nodes:
        if node in ends:
            region, sizes = ends[node]
            tensors = [copy(one) for one in (*region.inputs, *region.weights)]
            calls.append(graph.call_function(run_region, (tensors, list(map(copy, sizes)), _registered(region))))
            copies |= {y: graph.call_function(operator.getitem, (calls[-1], n)) for n, y in enumerate(region.outputs)}
        elif node not in floating and node not in members:
            copy(node)
    left = (node for node in copies if node.op == "call_function" and node not in members)
    computes = not all(is_view(node) or isinstance(traced(node), SymInt) for node in left)
    for call in calls if computes and for_inductor else ():
        call.target = torch.ops.autotune.region.default
    return fx.GraphModule(module, graph), computes


def _registered(region: Region) -> str:
    """A key that is the same in every process, so that Inductor finds the graph in its cache."""
    results = [(y.dtype, y.shape, y.stride()) for y in map(traced, region.outputs)]
    digest = hashlib.sha256(repr(results).encode()).hexdigest()[:16]
    keys = (f"{digest} {number}" for number in itertools.count())
    return next(key for key in keys if _regions.setdefault(key, region) is region)


def read_sizes_late(graph: fx.Graph) -> None:
    """Reads each dynamic size just before it is needed, from the latest tensor that has it.

    Tracing reads it from the first, which is often a convolution's result. That would then have to leave its region.
    """
    for read in graph.find_nodes(op="call_function", target=torch.ops.aten.sym_size.int):
        if read.users:
            min(read.users).prepend(read)
        node = read.prev
        while node is not read.args[0] and (axis := _axis_of(traced(read), node.meta.get("val"))) is None:
            node = node.prev
        if node is not read.args[0]:
            read.args = node, axis


def _axis_of(size: Any, tensor: object) -> int | None:
    shape = tensor.shape if isinstance(tensor, Tensor) and isinstance(size, SymInt) else ()
    expressions = {private.expression_of(own): axis for axis, own in enumerate(shape) if isinstance(own, SymInt)}
    return expressions.get(private.expression_of(size)) if expressions else None
