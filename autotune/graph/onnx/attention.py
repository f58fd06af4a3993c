"""ONNX's Attention."""

import math

from autotune.graph.attention import distances, masked, scaled_dot_product
from autotune.graph.expressions import Expression, call
from autotune.graph.onnx.node import Node
from autotune.graph.operations import ARGUMENT
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported


def attention(node: Node) -> list[View]:
    """Gives the output, and the keys and values after those of the past."""
    builder, given = node.builder, node.attributes
    if node.has(6):
        raise Unsupported("it takes the lengths of its sequences")

    def by_head(index: int, count: str) -> View:
        if (x := node.view(index)).rank == 3:
            heads = given[count]
            x = builder.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)).transposed((0, 2, 1, 3))
        return builder.concatenate([node.view(3 + index), x], 2) if index and node.has(3 + index) else x

    query, key, value = by_head(0, "q_num_heads"), by_head(1, "kv_num_heads"), by_head(2, "kv_num_heads")
    score: Expression = ARGUMENT * given.get("scale", 1 / math.sqrt(query.shape[3]))
    if (cap := given.get("softcap", 0.0)) > 0:
        score = call("tanh", call("divide", score, cap)) * cap
    if node.has(3):
        if node.view(3).shape[-1] < key.shape[2]:
            raise Unsupported("its mask is shorter than its keys")
        score = masked(score, node.view(3))
    ahead = distances(query.shape[2], key.shape[2], node.view(4).shape[2] if node.has(4) else 0)
    for sign, most in (
        (1.0, 0 if given.get("is_causal") else given.get("right_window_size", -1)),
        (-1.0, given.get("left_window_size", -1)),
    ):
        if most >= 0:
            score = masked(score, call("less_equal", ahead * sign, float(most)))
    y = scaled_dot_product(builder, (query, key, value), score)
    return [builder.reshape(y.transposed((0, 2, 1, 3)), node.shape) if node.view().rank == 3 else y, key, value]
