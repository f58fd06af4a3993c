"""The table of the ONNX operators that the device runs, and the translation of one node."""

from collections.abc import Sequence

from autotune.common.errors import InputError
from autotune.graph.expressions import C_TYPES
from autotune.graph.onnx.elementwise import ARITHMETIC
from autotune.graph.onnx.integer_products import INTEGER_PRODUCTS
from autotune.graph.onnx.movement import MOVEMENTS
from autotune.graph.onnx.node import Node, dtype_of, shape_of
from autotune.graph.onnx.products import PRODUCTS
from autotune.graph.onnx.quantized import QUANTIZED, with_stored_weights
from autotune.graph.onnx.reductions import REDUCTIONS
from autotune.graph.onnx.windows import WINDOWS
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported
from autotune.layers.onnx_file import operator_of
from autotune.layers.onnx_shapes import MISFITS

OPERATORS = ARITHMETIC | INTEGER_PRODUCTS | MOVEMENTS | PRODUCTS | QUANTIZED | REDUCTIONS | WINDOWS


def translate(node: Node, wanted: Sequence[str]) -> dict[str, View]:
    """Adds a node to its builder's graph, and gives the wanted outputs. `Unsupported` says why the device cannot."""
    proto, scope, operator = node.proto, node.scope, operator_of(node.proto)
    shapes = {name: shape_of(scope, name) for name in wanted}
    data = [name for name in proto.input if name in node.views]
    for name in (proto.output[0], *data):
        if (dtype := dtype_of(scope, name)) not in C_TYPES:
            raise Unsupported(f"it computes in {dtype}")
    try:
        found = OPERATORS[operator](with_stored_weights(node) if operator in PRODUCTS else node)
    except InputError:
        raise
    except MISFITS as error:  # ONNX's inference checks only some of a node.
        raise InputError(f"its inputs or attributes do not fit it ({error}); check the input's shape") from None
    results = dict(zip(proto.output, [found] if isinstance(found, View) else found, strict=False))
    for name, shape in shapes.items():
        if name not in results:
            raise Unsupported(f"its output {list(proto.output).index(name)} is used")
        if results[name].shape != shape:
            raise Unsupported(f"its output would have the shape {results[name].shape}, where ONNX expects {shape}")
    return {name: results[name] for name in wanted}
