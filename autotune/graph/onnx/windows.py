"""Pooling and resizing, as tables of the inputs that each output reads along each axis, and sampling."""

from functools import partial

from autotune.graph import sampling, taps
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
    if (mode := given["mode"]) not in ("nearest", "linear", "cubic"):
        raise Unsupported(f"its mode is {mode}")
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
        stretch = max(1 / scale, 1) if given.get("antialias") else 1
        if mode == "nearest":
            rounding = "ceil" if opset < 11 and scale < 1 else given.get("nearest_mode", "round_prefer_floor")
            tables[axis] = taps.nearest(size, places, rounding)
        elif mode == "linear" and stretch == 1:
            tables[axis] = taps.linear(size, places)
        else:
            slope = float(given.get("cubic_coeff_a", taps.CUBIC_SLOPE)) if mode == "cubic" else None
            excluded = bool(given.get("exclude_outside"))
            tables[axis] = taps.filtered(size, places, slope, stretch, exclude_outside=excluded)
    return node.builder.window(x, tables)


def _grid_sample(node: Node) -> View:
    given = {"mode": "linear", "padding_mode": "zeros", "align_corners": 0} | node.attributes
    settings = str(given["mode"]).removeprefix("bi"), str(given["padding_mode"]), bool(given["align_corners"])
    return sampling.grid_sample(node.builder, node.view(), node.view(1), *settings)


WINDOWS: dict[str, Translator] = {
    "MaxPool": partial(_pool, average=False),
    "AveragePool": partial(_pool, average=True),
    "Resize": _resize,
    "Upsample": _resize,
    "GridSample": _grid_sample,
}
