"""Convolutions, and matrix products with a constant operand, which run as 1×1 convolutions."""

import numpy as np

from autotune.graph.expressions import call
from autotune.graph.onnx.node import Node, Translator
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported
from autotune.layers.onnx_windows import geometry, sliding


def _conv(node: Node) -> View:
    x, weights = node.view(), View.constant(node.constant(1))
    fields = geometry(node.proto, list(x.shape), list(weights.shape))
    if "auto_pad" in node.attributes:  # It may come out negative, which shifts the input.
        crops = [min(axis.padding[0], 0) for axis in sliding(node.proto, x.shape, weights.shape[2:])]
        x = node.builder.pad(x, np.outer([0, 0, *crops], [1, -1]), "constant", 0)
    constant_bias = node.has(2) and node.is_constant(2)
    y = node.builder.convolve(x, weights, node.view(2) if constant_bias else None, fields)
    if constant_bias or not node.has(2):
        return y
    return node.builder.map(y + node.operand(2, (y.shape[1], *[1] * (x.rank - 2))), y.shape)


def _product(node: Node, transpose_first: bool = False, transpose_second: bool = False) -> View:
    def swapped(x: View, wanted: bool = True) -> View:
        return x.transposed((*range(x.rank - 2), x.rank - 1, x.rank - 2)) if wanted and x.rank > 1 else x

    def matrix(index: int, transposed: bool) -> View:
        if (array := node.constant(index)).ndim > 2:
            raise Unsupported("its constant operand is a batch of matrices")
        return swapped(View.constant(array[:, None] if array.ndim == 1 else array), transposed and array.ndim > 1)

    if node.is_constant(1):
        y = node.builder.matrix_product(swapped(node.view(0), transpose_first), matrix(1, transpose_second))
    elif node.is_constant(0):  # A B is the transpose of Bᵀ Aᵀ.
        x = swapped(node.view(1), not transpose_second)
        y = swapped(node.builder.matrix_product(x, matrix(0, not transpose_first)))
    else:
        raise Unsupported("neither of its operands is a constant")
    return node.builder.reshape(y, node.shape)


def _gemm(node: Node) -> View:
    given = {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0} | node.attributes
    y = _product(node, bool(given["transA"]), bool(given["transB"]))
    if given["alpha"] != 1:
        y = node.builder.map(y * given["alpha"], y.shape)
    if node.has(2) and given["beta"]:
        addend = node.operand(2) if given["beta"] == 1 else call("multiply", node.operand(2), given["beta"])
        y = node.builder.map(y + addend, y.shape)
    return y


PRODUCTS: dict[str, Translator] = {"Conv": _conv, "ConvTranspose": _conv, "MatMul": _product, "Gemm": _gemm}
