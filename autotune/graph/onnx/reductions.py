"""Reductions, and the normalisations that are made of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from autotune.graph import formulas
from autotune.graph.onnx.node import Node, Translator
from autotune.graph.tensors import Shape, View
from autotune.layers.network import Unsupported


def _reduced(kind: str, axes_of: Callable[[Node], Sequence[int]], node: Node) -> View:
    x = node.view()
    axes = sorted({axis % x.rank for axis in axes_of(node)})
    if kind == "mean":
        return node.builder.reshape(formulas.mean(node.builder, x, x.shape, axes), node.shape)
    return node.builder.reshape(node.builder.reduce(x, x.shape, axes, "max" if kind == "max" else "sum"), node.shape)


def _listed_axes(node: Node) -> Sequence[int]:
    return node.setting("axes", 1) or range(0 if node.attributes.get("noop_with_empty_axes") else node.view().rank)


def _spatial_axes(node: Node) -> Sequence[int]:
    return range(2, node.view().rank)


def _softmax(node: Node, *, logarithm: bool) -> View:
    x = node.view()
    axes = [node.axis(-1)] if node.scope.opset >= 13 else range(node.axis(1), x.rank)
    return formulas.softmax(node.builder, x, axes, logarithm=logarithm)


def _epsilon(node: Node) -> float:
    return float(node.attributes.get("epsilon", 1e-5))


def _normalised(node: Node, axes: Sequence[int], shape: Shape | None) -> Sequence[View]:
    """Normalises the first input. The scale and the bias are the next two, seen in `shape`."""
    affine = (node.operand(index, shape) if node.has(index) else None for index in (1, 2))
    return formulas.normalised(node.builder, node.view(), axes, _epsilon(node), *affine)


def _batch_norm(node: Node) -> View:
    if node.attributes.get("training_mode") or any(node.proto.output[1:]):
        raise Unsupported("it is in training mode")
    x = node.view()
    shape = formulas.by_channel(x) if node.attributes.get("spatial", 1) else x.shape[1:]
    scale, bias, mean, variance = (node.operand(index, shape) for index in range(1, 5))
    return node.builder.map(formulas.batch_norm(x, scale, bias, mean, variance, _epsilon(node)), x.shape)


def _instance_norm(node: Node) -> View:
    return _normalised(node, _spatial_axes(node), formulas.by_channel(node.view()))[0]


def _group_norm(node: Node) -> View:
    x, scale, bias = map(node.view, range(3))
    return formulas.group_norm(node.builder, x, node.attributes["num_groups"], _epsilon(node), scale, bias)


def _layer_norm(node: Node) -> Sequence[View]:
    return _normalised(node, range(node.axis(-1), node.view().rank), None)


def _lrn(node: Node) -> View:
    given: dict[str, Any] = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | node.attributes
    return formulas.local_response_norm(node.builder, node.view(), **given)


REDUCTIONS: dict[str, Translator] = {
    **{f"Reduce{kind.title()}": partial(_reduced, kind, _listed_axes) for kind in ("mean", "sum", "max")},
    "GlobalAveragePool": partial(_reduced, "mean", _spatial_axes),
    "GlobalMaxPool": partial(_reduced, "max", _spatial_axes),
    "Softmax": partial(_softmax, logarithm=False),
    "LogSoftmax": partial(_softmax, logarithm=True),
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "GroupNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "LRN": _lrn,
}
