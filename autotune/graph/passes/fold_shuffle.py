"""Folds a shuffle of channels into the filters of the convolution before it.

A channel shuffle then is no copy at all. Where channels come last, a pixel shuffle is one of whole pixels, which
`store_in_place` may remove. An activation after the shuffle moves before it, into the layer's epilogue.
"""

import math
from dataclasses import replace

import numpy as np

from autotune.graph.expressions import FLOAT, substituted, type_of
from autotune.graph.operations import Convolution, Graph, Map, Operation, Taps
from autotune.graph.passes.fuse_activation import fuse_activation
from autotune.graph.passes.merging import origins_of, readers_of, rewritten
from autotune.graph.passes.weights import FILTERS, gathered, is_rewritable
from autotune.graph.tensors import View


def fold_shuffles(graph: Graph) -> Graph:
    readers, replacements = readers_of(graph), dict[Operation, list[Operation]]()
    for layer in graph.operations:
        match readers[layer.output.tensor]:
            case [Map(reduction=None) as shuffle] if is_rewritable(layer, graph.static) and shuffle not in replacements:
                replacements |= _folded(layer, shuffle)
    return rewritten(graph, replacements)


def activate_before_shuffles(graph: Graph) -> Graph:
    readers, replacements = readers_of(graph), dict[Operation, list[Operation]]()
    for layer in (one for one in graph.operations if isinstance(one, Convolution)):
        match readers[(y := layer.output).tensor]:
            case [Map(reduction=None, operands=[view]) as shuffle] if type(view) is View and view.size == y.size:
                if isinstance(shuffle.value, View) or type_of(shuffle.output) != FLOAT:
                    continue
                in_place = replace(shuffle, output=y, value=substituted(shuffle.value, {view: y}))
                if fused := fuse_activation(layer, in_place):
                    replacements[layer] = [replace(fused, origins=origins_of(layer, shuffle))]
                    replacements[shuffle] = [replace(shuffle, value=view, origins=())]
    return rewritten(graph, replacements)


def _folded(layer: Convolution, shuffle: Map) -> dict[Operation, list[Operation]]:
    problem, (view, *others) = layer.problem, (one for one in shuffle.operands if one.tensor is layer.output.tensor)
    if others or type(view) is not View or problem.groups > 1 or layer.residual:
        return {}
    # The axes into which the map has cut the channels, in the order in which it writes them.
    channels, pitch = problem.out_channels, 1 if problem.layout == "nhwc" else math.prod(problem.output_size)
    axes = [axis for axis in shuffle.output.order if pitch <= view.strides[axis] < pitch * channels]
    sizes = [view.shape[axis] for axis in axes]
    if not view.is_dense(view.order) or math.prod(sizes) != channels or pitch not in view.strides:
        return {}
    in_order = (pitch * stride for stride in View.dense(view.tensor, sizes).strides)
    strides = dict(enumerate(view.strides)) | dict(zip(axes, in_order, strict=True))
    if (ordered := replace(view, strides=tuple(strides.values()))) == view:
        return {}
    places = np.indices(sizes).reshape(len(axes), -1).T @ np.array([view.strides[axis] // pitch for axis in axes])
    filters, steps = Taps(places[:, None]), list[Operation]()
    weights = gathered(layer.weights, {FILTERS: filters}, problem.dtype, steps)
    bias = gathered(layer.bias, {0: filters}, problem.dtype, steps)
    return {
        layer: [*steps, replace(layer, weights=weights, bias=bias)],
        shuffle: [replace(shuffle, value=substituted(shuffle.value, {view: ordered}))],
    }
