"""Convolutions, and matrix products, which run as 1×1 convolutions."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from autotune.graph.expressions import call
from autotune.graph.formulas import by_channel, clip
from autotune.graph.onnx.attention import attention
from autotune.graph.onnx.elementwise import UNARY
from autotune.graph.onnx.node import Node, Translator
from autotune.graph.products import einsum, matmul
from autotune.graph.tensors import View
from autotune.graph.volumes import transposed_3d
from autotune.layers.network import Unsupported
from autotune.layers.onnx_windows import geometry, sliding


def convolved(node: Node, x: View, weights: View, bias: View | None, **fields: str) -> View:
    """The convolution of these operands with the node's attributes, and with more `fields` of a layer."""
    layer = geometry(node.proto, list(x.shape), list(weights.shape))
    if "auto_pad" in node.attributes:  # It may come out negative, which shifts the input.
        crops = [min(axis.padding[0], 0) for axis in sliding(node.proto, x.shape, weights.shape[2:])]
        x = node.builder.pad(x, np.outer([0, 0, *crops], [1, -1]), "constant", 0)
    return node.builder.convolve(x, weights, bias, layer | fields)


def _conv(node: Node) -> View:
    x, weights = node.view(), node.view(1)
    is_volume = x.rank == weights.rank == 5 and node.proto.op_type == "ConvTranspose"
    fused_bias = node.view(2) if node.has(2) and node.is_constant(2) and not is_volume else None
    if is_volume:
        _, outputs, _, stride, dilation, pads = zip(*sliding(node.proto, x.shape, weights.shape[2:]), strict=True)
        fields = {"stride": stride, "dilation": dilation, "padding": [before for before, _ in pads]}
        y = transposed_3d(node.builder, x, weights, outputs, {**fields, "groups": node.attributes.get("group", 1)})
    else:
        y = convolved(node, x, weights, fused_bias)
    if fused_bias or not node.has(2):
        return y
    return node.builder.map(y + node.operand(2, by_channel(y)), y.shape)


def _activated(node: Node, y: View, constants: Sequence[float]) -> View:
    """Applies the activation of one of ONNX Runtime's fused operators."""
    if not (name := node.attributes.get("activation")):
        return y
    if not (function := (UNARY | {"Clip": clip}).get(name)):
        raise Unsupported(f"its activation is {name!r:.60}")
    return node.builder.map(function(y, *constants), y.shape)


def _fused_conv(node: Node) -> View:
    y = _conv(node)
    y = node.builder.map(y + node.view(3), y.shape) if node.has(3) else y
    return _activated(node, y, node.attributes.get("activation_params", ()))


def _fused_gemm(node: Node) -> View:
    given = (node.attributes.get(f"activation_{name}") for name in ("alpha", "beta"))
    return _activated(node, _gemm(node), [value for value in given if value is not None])


def matrices(node: Node, index: int) -> View:
    """An operand of a product. A vector counts as a row if it comes first, and as a column if it comes second."""
    if (x := node.view(index)).rank == 1:
        return node.builder.reshape(x, (x.size, 1) if index else (1, x.size))
    return x.swapped if node.attributes.get("transB" if index else "transA") else x


def _product(node: Node) -> View:
    if node.attributes.get("transBatchA") or node.attributes.get("transBatchB"):
        raise Unsupported("it transposes the axes of its batch")
    y = node.builder.reshape(matmul(node.builder, matrices(node, 0), matrices(node, 1)), node.shape)
    alpha = node.attributes.get("alpha", 1.0)
    return y if alpha == 1 else node.builder.map(y * alpha, y.shape)


def _gemm(node: Node) -> View:
    y, beta = _product(node), node.attributes.get("beta", 1.0)
    if node.has(2) and beta:
        y = node.builder.map(y + (node.operand(2) if beta == 1 else call("multiply", node.operand(2), beta)), y.shape)
    return y


def _einsum(node: Node) -> View:
    given, arrow, result = node.attributes["equation"].replace(" ", "").partition("->")
    views, parts = list(map(node.view, range(len(node.proto.input)))), given.split(",")

    def labels(part: str, rank: int) -> list[Hashable]:
        """The axes of an ellipsis are numbered from the last, since they are broadcast."""
        before, _, after = part.partition("...")
        return [*before, *range(len(before + after) - rank, 0), *after]

    if not arrow:
        result = "..." + "".join(sorted(one for one, count in Counter(given).items() if count == 1 and one.isalpha()))
    terms = [(x, labels(part, x.rank)) for x, part in zip(views, parts, strict=True)]
    return einsum(node.builder, terms, labels(result, len(node.shape)))


PRODUCTS: dict[str, Translator] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), _conv),
    **{"MatMul": _product, "Gemm": _gemm, "Einsum": _einsum, "Attention": attention},
    **{"com.microsoft.FusedConv": _fused_conv, "com.microsoft.FusedGemm": _fused_gemm},
    "com.microsoft.FusedMatMul": _product,
}
