"""Folds a batch norm into the weights and the bias of a converted convolution."""

from functools import partial

import torch
from torch import Tensor, nn

from autotune.torch import folding, streams
from autotune.torch.derived import Derived
from autotune.torch.fusion import Fusion
from autotune.torch.weights import set_constant

PLAIN_TYPES = {Tensor, nn.Parameter}

_folded = Derived[tuple[Tensor, Tensor]]()


def can_fold(weight: Tensor, bias: Tensor | None, fusion: Fusion) -> bool:
    """If the tensors do not match, PyTorch's own error says what is wrong."""
    sources, statistics = fusion.sources(weight, bias), [one for one in fusion.statistics if one is not None]
    if torch.is_grad_enabled() and any(one.requires_grad for one in sources):
        return False
    return PLAIN_TYPES.issuperset(map(type, sources)) and all(
        (one.shape, one.device) == (weight.shape[:1], weight.device) and one.dtype in (weight.dtype, torch.float)
        for one in statistics
    )


def folded(weight: Tensor, bias: Tensor | None, fusion: Fusion) -> tuple[Tensor, Tensor]:
    """The weights and the bias, computed again after a write to any operand."""
    sources = fusion.sources(weight, bias)
    return _folded.get((fusion.epsilon, bias is None), sources, partial(_fold, weight, bias, fusion))


def _fold(weight: Tensor, bias: Tensor | None, fusion: Fusion, outdated: object) -> tuple[Tensor, Tensor]:
    assert fusion.statistics
    with streams.for_all_streams([weight.device]), torch.no_grad():
        exact = folding.in_float64(weight, bias, None)
        new_weight, new_bias = folding.normalised(*exact, *fusion.statistics, fusion.epsilon)
        result = torch.empty_like(weight).copy_(new_weight), new_bias.to(weight.dtype)
    set_constant(*result)
    return result


def without_cudnn(y: Tensor, fusion: Fusion) -> Tensor:
    """The batch norm, for a CUDA graph. The calls before it may never have started cuDNN, and a capture cannot."""
    assert fusion.statistics
    normalised: Tensor = torch.native_batch_norm(y, *fusion.statistics, False, 0.0, fusion.epsilon)[0]
    return normalised
