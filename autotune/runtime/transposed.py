"""`conv_transpose2d` and `ConvTranspose2d`."""

from typing import Unpack

from autotune.common.errors import InputError
from autotune.runtime.arrays import Tensor
from autotune.runtime.convolution import Conv2d, Convolution, Keywords, Kind, SingleCall, Sizes


class _Transposed(Convolution):
    def __init__(
        self,
        w: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        **keywords: Unpack[Keywords],
    ) -> None:
        if output_padding is None:
            raise InputError("output_padding takes a number or [height, width], not None")
        self._output_padding = output_padding
        super().__init__(w, bias, stride, padding, dilation, groups, **keywords)


class ConvTranspose2d(_Transposed, Conv2d):
    """A transposed convolution whose weights are copied and prepared once, with the arguments of `conv_transpose2d`."""

    __module__ = "autotune"


class _SingleTransposedCall(_Transposed, SingleCall):
    pass


def conv_transpose2d(
    x: Kind,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    *,
    out: Kind | None = None,
    residual: Kind | None = None,
    **keywords: Unpack[Keywords],
) -> Kind:
    """The arithmetic of `torch.nn.functional.conv_transpose2d`, with the keywords and the arrays of `conv2d`.

    `w` is [C, K / groups, R, S] in every layout. The weights are prepared in every call: see `ConvTranspose2d`.
    """
    convolution = _SingleTransposedCall(w, bias, stride, padding, output_padding, groups, dilation, **keywords)
    return convolution(x, out, residual=residual)
