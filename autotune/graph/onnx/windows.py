"""Pooling and resizing, as tables of the inputs that each output reads along each axis."""

from functools import partial

from autotune.graph import taps
from autotune.graph.onnx.node import Node, Translator
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported
from autotune.layers.onnx_windows import resizing, sliding


def _pool(node: Node, *, average: bool) -> View:
    x, counted = node.view(), bool(node.attributes.get("count_include_pad"))
    tables = []
    for size, outputs, kernel, stride, dilation, (before, after) in sliding(node.proto, x.shape):
        if node.scope.opset < 19 and not node.attributes.get("ceil_mode"):
            after = kernel  # A kernel that is longer than the input counts whole.
        elif average and after < 0:
            size, after = size + after, 0
        tables.append(taps.pooling(size, outputs, kernel, stride, dilation, (before, after), count_padding=counted))
    return node.builder.window(x, dict(enumerate(tables, 2)), "sum" if average else "max")


def _resize(node: Node) -> View:
    x, opset, given = node.view(), node.scope.opset, {"mode": "nearest"} | node.attributes
    if opset < 11:
        given |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if given["mode"] not in ("nearest", "linear"):
        raise Unsupported(f"its mode is {given['mode']}")
    if given.get("antialias"):
        raise Unsupported("it antialiases")
    if (transformation := given.get("coordinate_transformation_mode", "half_pixel")) == "tf_crop_and_resize":
        raise Unsupported(f"its coordinate transformation is {transformation}")
    if node.shape == x.shape:  # ONNX Runtime copies, even if a scale is a little above 1.
        return x
    tables = {}
    sizes, scales = resizing(given, node.setting, opset, x.shape)
    for axis, (size, outputs, scale) in enumerate(zip(x.shape, sizes, scales, strict=True)):
        if scale == 1 and size == outputs:
            continue
        places = taps.places(transformation, size, outputs, scale)
        rounding = "ceil" if opset < 11 and scale < 1 else given.get("nearest_mode", "round_prefer_floor")
        tables[axis] = taps.nearest(size, places, rounding) if given["mode"] == "nearest" else taps.linear(size, places)
    return node.builder.window(x, tables)


WINDOWS: dict[str, Translator] = {
    "MaxPool": partial(_pool, average=False),
    "AveragePool": partial(_pool, average=True),
    "Resize": _resize,
    "Upsample": _resize,
}
