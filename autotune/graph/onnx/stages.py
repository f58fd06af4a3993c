"""Splits a model that the device cannot run whole into stages: graphs for the device, and steps for the host.

    inputs ─► graph ─► host step ─► graph ─► host step ─► unplanned rest

A convolution whose input has a size that depends on the data begins the unplanned rest. That is split in the same way
once a call has computed what it reads. Cheap operations on such tensors stay on the host, and so need no new plan.
"""

import math
import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from autotune.common.errors import InputError
from autotune.common.wording import printable
from autotune.graph.onnx.host import HostStep, Unplanned
from autotune.graph.onnx.products import PRODUCTS
from autotune.graph.onnx.quantized import QUANTIZED_PRODUCTS
from autotune.graph.onnx.sized import Running, SizedModel, described, needed
from autotune.graph.operations import Graph
from autotune.graph.partition import partition
from autotune.layers.network import TOO_LARGE
from autotune.layers.onnx_file import is_convolution, name_of
from autotune.layers.onnx_shapes import is_random
from autotune.problems.operand import MAX_ELEMENTS

Stage: TypeAlias = Graph | HostStep


def split(model: SizedModel) -> list[Stage]:
    """The stages in the order in which they run. A host step comes as late as it can."""
    rest = _unplannable(model)
    targets = _missing(model.outputs, rest, model.given)
    nodes = needed(model.nodes, targets, model.given)
    producers = {name: node for node in nodes for name in node.gives if name not in model.given}
    parts = partition(
        nodes,
        lambda node, _: [producers[name] for name in node.reads if name in producers],
        ours=set(nodes) - model.refused.keys(),
        floating=(),
        is_worth_it=lambda node: _is_product(node) or not model.refused,
    )

    def border(group: Sequence[Running]) -> tuple[list[str], list[str]]:
        """What a group of nodes reads from outside, and what it gives to others."""
        inside = set(group)
        wanted = producers.keys() & {*targets, *(name for node in nodes if node not in inside for name in node.reads)}
        return _missing((), group), [name for node in group for name in node.gives if name in wanted]

    def on_host(group: Sequence[Running], constants: Sequence[str] = ()) -> list[Stage]:
        for node in group:
            if any(math.prod(model.scope.sizes(name) or ()) > MAX_ELEMENTS for name in (*node.reads, *node.gives)):
                raise InputError(f"node {name_of(node.proto)!r:.60}: {TOO_LARGE}; use smaller inputs")
        inputs, outputs = border(group)
        outputs += constants
        return [HostStep(model.scope, group, inputs, outputs, model.refused)] if outputs else []

    stages: list[Stage] = []
    left = _without(nodes, (node for part in parts for node in part.members))
    for part in parts:
        inputs, outputs = border(part.members)
        left = _without(left, before := needed(left, inputs))
        stages += [*on_host(before), model.region(part.members, inputs, outputs)]
    stages += on_host(left, [name for name in targets if name not in producers])
    if rest:
        stages.append(Unplanned(model.scope, rest, _missing((), nodes), targets, {}))
    return stages


def refusal(model: SizedModel) -> InputError:
    """The error for a model that the device cannot run whole. It names every cause, and where to cut the model."""
    causes = "; ".join(filter(None, [described(model.refused), *model.foreign_tensors()]))
    lost = _descendants(model.nodes, model.refused)
    computed = _descendants(_without(model.nodes, lost), set(filter(_is_product, model.nodes)))
    products = {name for node in computed for name in node.gives}
    remedy = "export the model without them, or tune only its layers with `autotune run --layers`"
    if lost and (cut := [name for name in _missing(model.outputs, lost) if name in products]):
        options = " ".join(f"--output {shlex.quote(name)}" for name in cut)
        remedy = f"cut the model before them with {options}, or in Python with outputs={cut}"
    return InputError(printable(f"these cannot run on the device: {causes}; {remedy}"))


def _unplannable(model: SizedModel) -> list[Running]:
    """The convolutions that read a tensor of unknown size, and all that follows them.

    Arithmetic on sizes that they need is among them, since it will be constant once the sizes are known.
    """
    unsized = {name for node in model.nodes for name in node.gives if model.scope.sizes(name) is None}
    first = {node for node in model.nodes if is_convolution(node.proto) and not unsized.isdisjoint(node.reads)}
    if not (later := set(_descendants(model.nodes, first))):
        return []
    sizes: set[str] = set()
    for node in model.nodes:
        if node.operator in ("Shape", "Size") or (sizes.issuperset(node.reads) and not is_random(node.proto)):
            sizes.update(node.gives)
            later.add(node)
    rest = needed([node for node in model.nodes if node in later], model.outputs)
    return rest if unsized.intersection(_missing((), rest, model.given)) else []


def _missing(names: Iterable[str], nodes: Sequence[Running], at_hand: Collection[str] = ()) -> list[str]:
    """The named tensors and those that the nodes read, but for those that the nodes give and those at hand."""
    known = {*at_hand, *(name for node in nodes for name in node.gives)}
    return [
        name for name in dict.fromkeys([*names, *(one for node in nodes for one in node.reads)]) if name not in known
    ]


def _descendants(nodes: Sequence[Running], first: Collection[Running]) -> list[Running]:
    """The `first` nodes, and those that depend on them."""
    names, found = set[str](), []
    for node in nodes:
        if node in first or not names.isdisjoint(node.reads):
            names.update(node.gives)
            found.append(node)
    return found


def _without(nodes: Sequence[Running], others: Iterable[Running]) -> list[Running]:
    dropped = set(others)
    return [node for node in nodes if node not in dropped]


def _is_product(node: Running) -> bool:
    return node.operator in PRODUCTS or node.operator in QUANTIZED_PRODUCTS
