"""`scaled_dot_product_attention`, in the forms that it takes for each of PyTorch's kernels."""

import math

import numpy as np

from autotune.graph.aten.call import Call, Translator
from autotune.graph.attention import distances, masked, scaled_dot_product
from autotune.graph.expressions import Expression, call
from autotune.graph.launches.attention import MAX_CHANNELS, OPERANDS
from autotune.graph.operations import ARGUMENT
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported

#: On a card, PyTorch's kernels are up to three times as fast on long attention, unless they need their channels padded.
#: These are the most multiply-adds that we take: where they do, where they do not, and as two products with a softmax.
MAX_PADDED, MAX_FUSED, MAX_SPLIT = 2**32, 2**30, 2**27


def _attention(
    op: Call,
    query: View,
    key: View,
    value: View,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: View | None = None,
    scale: float | None = None,
) -> list[View]:
    if dropout_p:
        raise Unsupported("it has dropout")
    score: Expression = ARGUMENT * (1 / math.sqrt(query.shape[-1]) if scale is None else float(scale))
    if attn_mask:
        score = masked(score, attn_mask)
    if is_causal:
        score = masked(score, call("less_equal", distances(query.shape[-2], key.shape[-2]), 0.0))
    # PyTorch pads the channels with zeros for its own kernel, and slices the result.
    tensors = [op.builder.unpadded(x) for x in (query, key, value)]
    if tensors[0].shape[-1] != tensors[1].shape[-1]:
        tensors[:2] = query, key
    y = scaled_dot_product(op.builder, tensors, score, op.precision)
    return [op.builder.pad(y, np.stack([[0] * y.rank, np.subtract(op.shape, y.shape)], 1), "constant", 0)]


def _on_a_card(
    op: Call,
    query: View,
    key: View,
    value: View,
    attn_bias: View | None = None,
    compute_log_sumexp: bool = False,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> list[View]:
    channels = query.shape[-1], value.shape[-1]
    fused = MAX_FUSED if op.builder.unpadded(query) == query else MAX_PADDED
    most = fused if op.dtype in OPERANDS and max(channels) <= MAX_CHANNELS else MAX_SPLIT
    if math.prod(query.shape[:-1]) * key.shape[-2] * sum(channels) > most:
        raise Unsupported("PyTorch's kernel is faster for attention of its size")
    if is_causal and query.shape[-2] != key.shape[-2]:
        raise Unsupported("its kernels do not agree on a causal mask that is not square")
    return _attention(op, query, key, value, dropout_p, is_causal, attn_mask=attn_bias, scale=scale)


ATTENTION: dict[str, Translator] = {
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_efficient_attention": _on_a_card,
    "_scaled_dot_product_cudnn_attention": _on_a_card,
    "_scaled_dot_product_flash_attention": lambda op, query, key, value, *more, **named: _on_a_card(
        op, query, key, value, None, False, *more, **named
    ),
}
