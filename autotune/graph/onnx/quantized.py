"""Quantised operators. Each is read as what defines it: dequantising, an operator on floats, and quantising."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from autotune.graph import formulas, indexing
from autotune.graph.expressions import FLOAT, Expression, call
from autotune.graph.onnx.elementwise import ARITHMETIC
from autotune.graph.onnx.movement import MOVEMENTS
from autotune.graph.onnx.node import Node, Translator, dtype_of
from autotune.graph.onnx.products import PRODUCTS
from autotune.graph.onnx.reductions import REDUCTIONS
from autotune.graph.onnx.windows import WINDOWS
from autotune.graph.operations import Origin
from autotune.graph.tensors import View, constant_value
from autotune.layers.network import Unsupported
from autotune.layers.onnx_file import name_of

_ON_FLOATS = ARITHMETIC | MOVEMENTS | PRODUCTS | REDUCTIONS | WINDOWS


def parameter(node: Node, index: int, x: View, axis: int) -> Expression:
    """A scale or a zero point for the elements of `x`. It may vary along an axis, or by blocks of that axis."""
    if not node.has(index):
        return 0
    if (given := node.view(index)).size == 1:
        return given.values.item() if given.tensor.data is not None else node.builder.reshape(given, ())
    if block := node.attributes.get("block_size"):
        blocks = indexing.positions(x.shape, axis % x.rank) / block
        others = [None if own == axis % x.rank else own for own in range(x.rank)]
        return indexing.looked_up(given, {axis % x.rank: blocks}, others)
    return given if given.rank > 1 else node.builder.reshape(given, (given.size, *[1] * len(x.shape[axis:][1:])))


def _dequantized(node: Node, index: int, axis: int = 1) -> View:
    """An input as floats, by the scale and the zero point that follow it."""
    x = node.view(index)
    return node.builder.map(call("dequantize", x, *(parameter(node, index + n, x, axis) for n in (1, 2))), x.shape)


def _quantized(node: Node, y: View, index: int, axis: int = 1) -> View:
    """The node's output, by the scale and the zero point that are its inputs from `index` on."""
    parameters = (parameter(node, index + n, y, axis) for n in (0, 1))
    return node.builder.map(call(f"quantize_{node.dtype}", y, *parameters), y.shape, node.dtype)


def _begin_floats(node: Node) -> None:
    if node.attributes.get("channels_last"):
        raise Unsupported("its channels come last")
    node.builder.begin(Origin(name_of(node.proto), node.proto.op_type), FLOAT)


def _on_floats(node: Node, operator: str, operands: Sequence[View], **attributes: float) -> View:
    """Translates the node as another operator, which has these operands and the node's own attributes."""
    views = {f"{node.proto.output[0]}, operand {number}": x for number, x in enumerate(operands)}
    (proto := copy(node.proto)).input[:] = views
    other = replace(node, proto=proto, views=views)
    other.attributes.update(attributes)
    y = _ON_FLOATS[operator](other)
    assert isinstance(y, View)
    return y


def _quantize(node: Node) -> View:
    return _quantized(node, node.view(), 1, node.attributes.get("axis", 1))


def _dequantize(node: Node) -> View:
    return _dequantized(node, 0, node.attributes.get("axis", 1))


def _quantize_dynamically(node: Node) -> Sequence[View]:
    x, builder = node.view(), node.builder
    low = builder.reduce(call("minimum", x, 0.0), x.shape, range(x.rank), "min")
    high = builder.reduce(call("maximum", x, 0.0), x.shape, range(x.rank), "max")
    scale = call("where", call("equal", low, high), 1.0, (high - low) / 255.0)
    zero_point = builder.map(call("quantize_uint8", low * -1.0, scale, 0), low.shape)
    y = builder.map(call("quantize_uint8", x, scale, zero_point), x.shape)
    return y, builder.reshape(builder.map(scale, low.shape, FLOAT), ()), builder.reshape(zero_point, ())


def _plain(operator: str, count: int, node: Node) -> View:
    """Its inputs are `count` tensors, each with its scale and its zero point, and then the output's two."""
    _begin_floats(node)
    y = _on_floats(node, operator, [_dequantized(node, 3 * number) for number in range(count)])
    return _quantized(node, y, 3 * count)


def _bias(node: Node, index: int) -> list[View]:
    """A product's bias, if it has one. Its scale is the product of the operands' scales."""
    if not node.has(index):
        return []
    value = call("to_float", node.view(index)) * node.operand(1) * node.operand(4)
    if (values := constant_value(value)) is not None:
        return [View.constant(values)]
    return [node.builder.map(value, np.broadcast_shapes(node.view(index).shape, node.view(4).shape), FLOAT)]


def _conv(node: Node) -> View:
    _begin_floats(node)
    operands = [_dequantized(node, 0), _dequantized(node, 3, 0), *_bias(node, 8)]
    return _quantized(node, _on_floats(node, "Conv", operands), 6)


def _matmul(node: Node) -> View:
    _begin_floats(node)
    return _quantized(node, _on_floats(node, "MatMul", [_dequantized(node, 0, -2), _dequantized(node, 3, -1)]), 6, -2)


def _gemm(node: Node) -> View:
    _begin_floats(node)
    operands = [
        _dequantized(node, 0),
        _dequantized(node, 3, 0 if node.attributes.get("transB") else 1),
        *_bias(node, 6),
    ]
    y = _on_floats(node, "Gemm", operands, beta=node.attributes.get("alpha", 1.0))
    return _quantized(node, y, 7) if node.has(7) else y


def _concat(node: Node) -> View:
    _begin_floats(node)
    parts = [_quantized(node, _dequantized(node, index), 0) for index in range(2, len(node.proto.input), 3)]
    node.builder.begin(Origin(name_of(node.proto), node.proto.op_type), node.dtype)
    return _on_floats(node, "Concat", parts)


def _where(node: Node) -> View:
    _begin_floats(node)
    return _quantized(node, _on_floats(node, "Where", [node.view(), _dequantized(node, 1), _dequantized(node, 4)]), 7)


def _softmax(node: Node) -> View:
    _begin_floats(node)
    axes = [node.axis(-1)] if node.attributes["opset"] >= 13 else range(node.axis(-1), node.view().rank)
    return _quantized(node, formulas.softmax(node.builder, _dequantized(node, 0), axes), 3)


def with_stored_weights(node: Node) -> Node:
    """A product whose 8-bit weights stay as they are stored, and so stay small, until the device prepares them."""
    views: dict[str, View] = {}
    for name in node.proto.input[:2]:
        producer = node.scope.producer(name)
        if node.scope.is_constant(name) and producer and producer.op_type == "DequantizeLinear":
            is_byte = dtype_of(node.scope, producer.input[0]) in ("int8", "uint8")
            views |= {name: _dequantize(replace(node, proto=producer))} if is_byte else {}
    return replace(node, views={**node.views, **views}) if views else node


QUANTIZED_PRODUCTS: dict[str, Translator] = {
    **dict.fromkeys(("QLinearConv", "com.microsoft.QLinearConv"), _conv),
    "QLinearMatMul": _matmul,
    "com.microsoft.QGemm": _gemm,
}
_UNARY = ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")
QUANTIZED: dict[str, Translator] = {
    **dict.fromkeys(("QuantizeLinear", "com.microsoft.QuantizeLinear"), _quantize),
    **dict.fromkeys(("DequantizeLinear", "com.microsoft.DequantizeLinear"), _dequantize),
    "DynamicQuantizeLinear": _quantize_dynamically,
    **QUANTIZED_PRODUCTS,
    **{f"com.microsoft.QLinear{name}": partial(_plain, name, 1) for name in _UNARY},
    **{f"com.microsoft.QLinear{name}": partial(_plain, name, 2) for name in ("Add", "Mul")},
    "com.microsoft.QLinearConcat": _concat,
    "com.microsoft.QLinearWhere": _where,
    "com.microsoft.QLinearSoftmax": _softmax,
}
