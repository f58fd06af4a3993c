"""Reductions, and the normalisations that are made of them."""

from collections.abc import Sequence
from functools import partial

from autotune.graph import formulas
from autotune.graph.aten.call import Call, Translator
from autotune.graph.expressions import Expression
from autotune.graph.operations import Reduction
from autotune.graph.tensors import View


def _axes(x: View, listed: Sequence[int] | None) -> list[int]:
    return sorted({range(x.rank)[axis] for axis in listed or range(x.rank)})


def _reduced(kind: Reduction, op: Call, x: View, axes: Sequence[int] | None = None, _: bool = False) -> View:
    return op.builder.reshape(op.builder.reduce(x, x.shape, _axes(x, axes), kind), op.shape)


def _mean(op: Call, x: View, axes: Sequence[int] | None = None, _: bool = False) -> View:
    return op.builder.reshape(formulas.mean(op.builder, x, x.shape, _axes(x, axes)), op.shape)


def _softmax(op: Call, x: View, axis: int, _: bool, *, logarithm: bool) -> View:
    return formulas.softmax(op.builder, x, _axes(x, [axis]), logarithm=logarithm)


def _for_channels(op: Call, x: View, vector: View | None, default: float) -> Expression:
    return op.builder.reshape(vector, formulas.by_channel(x)) if vector else default


def _batch_norm(
    op: Call, x: View, scale: View, bias: View, mean: View, variance: View, _: float, eps: float
) -> list[View]:
    vectors = (scale, 1.0), (bias, 0.0), (mean, 0.0), (variance, 1.0)
    first, second, third, fourth = (_for_channels(op, x, *pair) for pair in vectors)
    return [op.builder.map(formulas.batch_norm(x, first, second, third, fourth, eps), x.shape)]


def _norm_by_the_batch(op: Call, x: View, scale: View, bias: View, _: bool, __: float, eps: float) -> list[View]:
    """A batch norm with no stored statistics. An instance norm is one too, with its images among the channels."""
    affine = _for_channels(op, x, scale, 1.0), _for_channels(op, x, bias, 0.0)
    return [formulas.normalised(op.builder, x, [0, *range(2, x.rank)], eps, *affine)[0]]


def _group_norm(op: Call, x: View, scale: View | None, bias: View | None, *rest: float) -> list[View]:
    *_, groups, eps = rest
    return [formulas.group_norm(op.builder, x, int(groups), eps, scale, bias)]


def _layer_norm(
    op: Call, x: View, shape: Sequence[int], scale: View | None, bias: View | None, eps: float
) -> list[View]:
    return [formulas.normalised(op.builder, x, range(x.rank - len(shape), x.rank), eps, scale, bias)[0]]


REDUCTIONS: dict[str, Translator] = {
    "mean": _mean,
    "sum": partial(_reduced, "sum"),
    "amax": partial(_reduced, "max"),
    "_softmax": partial(_softmax, logarithm=False),
    "_log_softmax": partial(_softmax, logarithm=True),
    "_native_batch_norm_legit_no_training": _batch_norm,
    "_native_batch_norm_legit": _norm_by_the_batch,
    "native_group_norm": _group_norm,
    "native_layer_norm": _layer_norm,
}
