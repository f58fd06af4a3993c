"""ConvInteger and MatMulInteger, which run in int8 kernels and give exact sums in int32.

Their zero points may be known only in a call, so the kernels never see them. Both operands are shifted into int8 along
with their zero points a and b, and over the taps that lie inside the input

    Σ (x - a)(w - b) = Σ x w - b Σ x - a Σ (w - b)

The last sum is prepared with the weights, and the one before it drops out where those are symmetric.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from autotune.graph.builder import GraphBuilder
from autotune.graph.expressions import Call, Expression, call, cast
from autotune.graph.onnx.node import Node, Translator
from autotune.graph.onnx.products import convolved, matrices
from autotune.graph.onnx.quantized import parameter
from autotune.graph.products import product
from autotune.graph.tensors import View, constant_value, views_of
from autotune.layers.network import INTEGER, Unsupported
from autotune.layers.onnx_windows import Sliding, sliding
from autotune.problems.quantized import BYTE_TYPES, MAX_PRODUCTS

#: An int8 kernel gives its sums as float32, which holds every whole number up to this.
MAX_EXACT = 2**24
#: The largest magnitude in int8.
MAX_BYTE = 128


def _conv(node: Node) -> View:
    if node.view().rank > 4:
        raise Unsupported(f"{INTEGER} in 3-D")
    builder, x, w = node.builder, node.view(), node.view(1)
    (x, a), (w, b) = _signed(node, 0, x, 1, range(x.rank)), _signed(node, 1, w, 0, range(1, w.rank))

    def convolve(weights: View) -> View:
        return convolved(node, x, weights, None, precision="int8")

    sums = _exact_sums(builder, convolve, w, range(1, w.rank))
    if b:
        groups, (images, filters, *size) = node.attributes.get("group", 1), node.shape
        totals = convolve(View.constant(np.ones((groups, *w.shape[1:]), np.int8)))
        totals = builder.reshape(totals, (images, groups, 1, *size))
        totals = builder.reshape(totals.broadcast((images, groups, filters // groups, *size)), node.shape)
        sums -= _int32(totals) * (_by_filter(builder, b) if isinstance(b, View) and b.rank else b)
    if a:
        taps = builder.reduce(_int32(w) - b, w.shape, [1], "sum")
        sums -= _sums_inside(builder, taps, sliding(node.proto, x.shape, w.shape[2:])) * a
    return builder.map(sums, node.shape)


def _matmul(node: Node) -> View:
    (x, a), (w, b) = _signed(node, 0, matrices(node, 0), -2, [-1]), _signed(node, 1, matrices(node, 1), -1, [-2])
    if x.shape[-1] != w.shape[-2]:
        raise ValueError(f"the shapes {x.shape} and {w.shape} cannot be multiplied")
    builder, batch = node.builder, np.broadcast_shapes(x.shape[:-2], w.shape[:-2])

    def multiply(weights: View) -> View:
        first, second = (one.broadcast((*batch, *one.shape[-2:])) for one in (x, weights))
        return product(builder, first, second, "int8")

    sums = _exact_sums(builder, multiply, w, [w.rank - 2])
    if b:
        sums -= builder.reduce(_int32(x), x.shape, [x.rank - 1], "sum") * b
    if a:
        sums -= builder.reduce(_int32(w) - b, w.shape, [w.rank - 2], "sum") * a
    return builder.reshape(builder.map(sums, (*batch, x.shape[-2], w.shape[-1])), node.shape)


def _signed(node: Node, index: int, x: View, axis: int, fixed: Sequence[int]) -> tuple[View, View | int]:
    """An operand shifted into int8, and its zero point in int32. That is the number 0 if it is known to be zero.

    A list of zero points lies along `axis`, and none may vary along the `fixed` axes.
    """
    if x.dtype not in BYTE_TYPES:
        raise ValueError(f"it takes uint8 or int8, not {x.dtype}")
    shift, zero_point = MAX_BYTE * (x.dtype == "uint8"), parameter(node, index + 2, x, axis)
    shifted = _stored(node.builder, _int32(x) - shift, "int8")
    if isinstance(zero_point, int | float):
        return shifted, int(zero_point) - shift
    assert isinstance(zero_point, View)
    if any(zero_point.broadcast(x.shape).strides[one] for one in fixed):
        raise ValueError(f"its input {index + 2} has too many zero points")
    moved = _stored(node.builder, _int32(zero_point) - shift, "int32")
    return shifted, 0 if moved.tensor.data is not None and not moved.values.any() else moved


def _int32(x: View) -> Call:
    return call("to_int32", x)


def _stored(builder: GraphBuilder, value: Expression, dtype: str) -> View:
    """A new tensor with an expression of one view. It is a constant if that is."""
    (source,) = views_of(value := cast(value, dtype))
    if (values := constant_value(value)) is None:
        return builder.map(value, source.shape, dtype)
    return View.constant(np.broadcast_to(values, source.shape))


def _exact_sums(builder: GraphBuilder, multiply: Callable[[View], View], w: View, axes: Sequence[int]) -> Call:
    """The products by some weights in int32, summed along those `axes` of theirs.

    Weights whose sums could pass `MAX_EXACT` are split into digits, each of which gets a product of its own.
    """
    terms = math.prod(w.shape[axis] for axis in axes)
    if terms > MAX_PRODUCTS:
        raise Unsupported(f"its sums have more than {MAX_PRODUCTS} products")
    base, place, largest, lower = MAX_EXACT // (MAX_BYTE * terms) + 1, 1, MAX_BYTE, list[Call]()

    def is_exact(weights: View) -> bool:
        if largest < base or weights.tensor.data is None:
            return largest < base
        sizes = np.abs(np.broadcast_to(weights.values, weights.shape), dtype=np.int16)
        return bool(MAX_BYTE * sizes.sum(tuple(axes)).max() <= MAX_EXACT)

    while not is_exact(w):
        digit = _stored(builder, call("fmod", _int32(w), base), "int8")
        lower.append(_int32(multiply(digit)) * place)
        w, place, largest = _stored(builder, _int32(w) / base, "int8"), place * base, largest // base
    return sum(lower, _int32(multiply(w)) * place)


def _sums_inside(builder: GraphBuilder, taps: View, axes: Sequence[Sliding]) -> View:
    """For each filter and output, the sum of those `taps` that do not lie in the padding. They are [K, 1, *kernel]."""
    for number, (size, outputs, kernel, stride, dilation, (before, _)) in enumerate(axes, start=2):
        places = np.arange(outputs)[:, None] * stride + np.arange(kernel) * dilation - before
        inside = (places >= 0) & (places < size)
        inside = inside[:1] if inside.all() else inside
        front, back = taps.shape[:number], taps.shape[number + 1 :]
        mask = View.constant(inside.astype(np.int32).reshape(*inside.shape, *[1] * len(back)))
        terms = builder.reshape(taps, (*front, 1, kernel, *back)) * mask
        sums = builder.reduce(terms, (*front, *inside.shape, *back), [number + 1], "sum")
        taps = builder.reshape(sums, (*front, len(inside), *back))
    return _by_filter(builder, taps)


def _by_filter(builder: GraphBuilder, x: View) -> View:
    """A view whose axes begin as the weights' do, with [K, 1], for use beside the output."""
    return builder.reshape(x, (x.shape[0], *x.shape[2:]))


INTEGER_PRODUCTS: dict[str, Translator] = {"ConvInteger": _conv, "MatMulInteger": _matmul}
