"""Folds a batch norm into the weights and the bias of a converted convolution."""

from functools import partial

import torch
from torch import Tensor, nn

from autotune.torch import folding, streams
from autotune.torch.derived import Derived
from autotune.torch.fusion import Fusion
from autotune.torch.weights import set_constant

PLAIN_TYPES = {Tensor, nn.Parameter}

_folded = Derived[tuple[Tensor, Tensor] | None]()


def can_fold(sources: list[Tensor]) -> bool:
    """`sources` are the convolution's tensors and the batch norm's."""
    needs_gradients = torch.is_grad_enabled() and any(one.requires_grad for one in sources)
    return not needs_gradients and PLAIN_TYPES.issuperset(map(type, sources))


def folded(weight: Tensor, bias: Tensor | None, fusion: Fusion) -> tuple[Tensor, Tensor] | None:
    """The weights and the bias, computed again after a write to any operand. None if the operands do not match."""
    sources = fusion.sources(weight, bias)
    return _folded.get((fusion.epsilon, bias is None), sources, partial(_fold, weight, bias, fusion))


def _fold(weight: Tensor, bias: Tensor | None, fusion: Fusion, outdated: object) -> tuple[Tensor, Tensor] | None:
    assert fusion.statistics
    for one in (one for one in fusion.statistics if one is not None):
        if (one.shape, one.device) != (weight.shape[:1], weight.device) or one.dtype not in (weight.dtype, torch.float):
            return None  # PyTorch's own error says what is wrong.
    with streams.for_all_streams([weight.device]), torch.no_grad():
        exact = folding.in_float64(weight, bias, None)
        new_weight, new_bias = folding.normalised(*exact, *fusion.statistics, fusion.epsilon)
        result = torch.empty_like(weight).copy_(new_weight), new_bias.to(weight.dtype)
    set_constant(*result)
    return result
