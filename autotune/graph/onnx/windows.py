"""Pooling and resizing, as tables of the inputs that each output reads along each axis."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from autotune.graph import taps
from autotune.graph.onnx.node import Node, Translator
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported


def _pool(node: Node, *, average: bool) -> View:
    x, given, tables = node.view(), node.attributes, {}
    axes = x.rank - 2
    pads, auto_pad = given.get("pads", [0] * 2 * axes), given.get("auto_pad", "")
    for axis, (size, outputs, kernel) in enumerate(
        zip(x.shape[2:], node.shape[2:], given["kernel_shape"], strict=True)
    ):
        stride, dilation = (given.get(name, [1] * axes)[axis] for name in ("strides", "dilations"))
        before, after = pads[axis], pads[axes + axis]
        if auto_pad.startswith("SAME"):
            total = max(0, (outputs - 1) * stride + (kernel - 1) * dilation + 1 - size)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            after = total - before
        counted = bool(given.get("count_include_pad"))
        tables[2 + axis] = taps.pooling(size, outputs, kernel, stride, dilation, (before, after), count_padding=counted)
    return node.builder.window(x, tables, "sum" if average else "max")


def _resize(node: Node) -> View:
    x, given = node.view(), {"mode": "nearest"} | node.attributes
    if node.opset < 11:
        given |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if given["mode"] not in ("nearest", "linear"):
        raise Unsupported(f"its mode is {given['mode']}")
    if given.get("antialias"):
        raise Unsupported("it antialiases")
    tables = {}
    for axis, (size, outputs, scale) in enumerate(zip(x.shape, node.shape, _scales(node), strict=True)):
        if scale == 1:
            continue
        places = taps.places(given.get("coordinate_transformation_mode", "half_pixel"), size, outputs, scale)
        rounding = "ceil" if node.opset < 11 and scale < 1 else given.get("nearest_mode", "round_prefer_floor")
        tables[axis] = taps.nearest(size, places, rounding) if given["mode"] == "nearest" else taps.linear(size, places)
    return node.builder.window(x, tables) if tables else x


def _scales(node: Node) -> NDArray[np.float32]:
    """For every axis. They are float32 as in ONNX Runtime, so that a place between two pixels rounds the same way."""
    shape = node.view().shape
    axes, scales = list(node.attributes.get("axes", range(len(shape)))), np.ones(len(shape), np.float32)
    if listed := node.setting("scales", 1 if node.opset < 11 else 2):
        scales[axes] = listed
        return scales
    scales[axes] = node.constant(3).astype(np.float32) / np.array(shape, np.float32)[axes]
    if (policy := node.attributes.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
        scales[axes] = scales[axes].min() if policy == "not_larger" else scales[axes].max()
    return scales


WINDOWS: dict[str, Translator] = {
    "MaxPool": partial(_pool, average=False),
    "AveragePool": partial(_pool, average=True),
    "Resize": _resize,
    "Upsample": _resize,
}
