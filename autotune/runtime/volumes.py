"""`conv3d` and `Conv3d`."""

from typing import Unpack

from autotune.runtime.arrays import Tensor
from autotune.runtime.convolution import Conv2d, Keywords, Kind, SingleCall, Sizes


class Conv3d(Conv2d):
    """A 3-D convolution whose weights are copied and prepared once. It takes the arguments of `conv3d`."""

    __module__ = "autotune"
    _axes = 3


class _Single3dCall(SingleCall):
    _axes = 3


def conv3d(
    x: Kind,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    padding_mode: str = "zeros",
    out: Kind | None = None,
    residual: Kind | None = None,
    **keywords: Unpack[Keywords],
) -> Kind:
    """The arithmetic of `torch.nn.functional.conv3d`, with the keywords and the arrays of `conv2d`.

    `x` is [N, C, D, H, W], or [N, D, H, W, C] in the layout nhwc. `w` is [K, C / groups, T, R, S] in both. The weights
    are prepared in every call: see `Conv3d`.
    """
    convolution = _Single3dCall(w, bias, stride, padding, dilation, groups, padding_mode=padding_mode, **keywords)
    return convolution(x, out, residual=residual)
