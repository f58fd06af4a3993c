"""Convolutions, and matrix products, which run as 1×1 convolutions."""

from collections.abc import Sequence
from typing import Any

from autotune.graph.aten.call import Call, Translator, per_axis
from autotune.graph.formulas import by_channel
from autotune.graph.operations import Convolution
from autotune.graph.products import matmul
from autotune.graph.tensors import View
from autotune.graph.volumes import transposed_3d
from autotune.layers.network import TRANSPOSED_3D, Unsupported
from autotune.problems.convolution import size_fields
from autotune.problems.epilogue import ACTIVATIONS, Residual


def _own_convolution(op: Call, x: View, weights: View, bias: View | None, _: None, *geometry: Any) -> View:
    """`autotune::convolution`, whose geometry has two axes or three. Only a transposed one has an output padding."""
    stride, padding, dilation, groups, output_padding, padding_mode = geometry[:6]
    size, kernel = ((1, *one.shape[2:])[-len(stride) :] for one in (x, weights))
    if output_padding and len(size) > 2:
        raise Unsupported(TRANSPOSED_3D)
    fields = {"batch": x.shape[0], "in_channels": x.shape[1], "out_channels": op.shape[1], **size_fields(size)}
    layer = {"kernel": list(kernel), "stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    layer |= (
        {"transposed": True, "output_padding": output_padding} if output_padding else {"padding_mode": padding_mode}
    )
    rows = op.builder.reshape(x, (*x.shape[:2], *size[2 - weights.rank :]))  # In 1-D, as any padding saw it.
    y = op.builder.convolve(rows, weights, bias, {**fields, **layer, "precision": op.precision})
    return op.builder.reshape(y, op.shape)


def _convolution(op: Call, x: View, weights: View, bias: View | None, *geometry: Any) -> View:
    stride, padding, dilation, transposed, output_padding, groups = geometry
    # Where taps overlap along the depth, adding them up takes passes of its own, which PyTorch's kernel does without.
    if transposed and x.rank == 5 and weights.shape[2] <= stride[0]:
        along_axes = {"stride": stride, "dilation": dilation, "padding": padding}
        fields = {key: per_axis(value, 3) for key, value in along_axes.items()}
        y = transposed_3d(op.builder, x, weights, op.shape[2:], {**fields, "groups": groups, "precision": op.precision})
        return op.builder.map(y + op.builder.reshape(bias, by_channel(y)), y.shape) if bias else y

    def along(values: Sequence[int], height: int) -> list[int]:
        """A 1-D convolution gets a second axis, along which the value is `height`."""
        return [height, *values] if x.rank == 3 else per_axis(values, x.rank - 2)

    more = along(output_padding, 0) if transposed else []
    own = along(stride, 1), along(padding, 0) * 2, along(dilation, 1), groups, more, "zeros"
    return _own_convolution(op, x, weights, bias, None, *own)


def _product(op: Call, x: View, weights: View) -> View:
    return matmul(op.builder, x, weights, op.precision)


def _added_product(op: Call, addend: View, x: View, weights: View, *, beta: float = 1, alpha: float = 1) -> View:
    """With a `beta` of 0 the addend is not read, and may hold anything."""
    y = _product(op, x, weights)
    first, second = (one if factor == 1 else one * float(factor) for one, factor in ((y, alpha), (addend, beta)))
    return op.builder.map(first + second if beta else first, op.shape)


CONVOLUTIONS: dict[str, Translator] = {"convolution": _convolution, "autotune.convolution": _own_convolution}
PRODUCTS: dict[str, Translator] = {"mm": _product, "bmm": _product, "addmm": _added_product, "baddbmm": _added_product}


def fused_names(convolution: Convolution) -> tuple[str, ...]:
    """What `summary` calls each operator that was folded into a convolution, and then each part of its epilogue."""
    folded = (one.operator for one in convolution.folded)
    names = ["batch_norm" if "norm" in one else "shift" if "add" in one or "sub" in one else "scale" for one in folded]
    epilogue = convolution.problem.epilogue
    named = (name for name, known in ACTIVATIONS.items() if known == (epilogue.activation, convolution.constants))
    activation = [] if convolution.is_linear else [next(named, epilogue.activation.name.lower())]
    before, after = (["residual"] * (epilogue.residual == when) for when in (Residual.BEFORE, Residual.AFTER))
    return *names, *before, *activation, *after
