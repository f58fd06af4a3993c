"""Folds a scale and a shift for each channel, such as a batch norm or a bias, into the convolution before them."""

from collections.abc import Mapping, Set
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from autotune.graph.expressions import Expression, call, evaluate, fold, substituted
from autotune.graph.operations import Convolution, Map, Operation
from autotune.graph.passes.merging import read_in_place
from autotune.graph.tensors import Tensor, View, views_of

#: A scale outside these could take weights out of their type's range, where the unfolded result is still inside it.
#: Halves have less range, which `add_gains` makes up for as far as a half can hold the gain.
SCALES, HALF_SCALES = (2.0**-64, 2.0**64), (2.0**-64, 2.0**15)


class _Term(NamedTuple):
    """A part of an expression that is linear in the convolution's result. Its slope is None if it lacks that."""

    value: Expression
    slope: Expression | None


def fold_affine(static: Set[Tensor], producer: Operation, consumer: Map) -> Operation | None:
    """`static` are the tensors that do not change from call to call."""
    if not (isinstance(producer, Convolution) and (sums := read_in_place(producer, consumer))):
        return None
    return None if producer.problem.quantized else weighted_sum(static, {sums: producer}, consumer)


def weighted_sum(static: Set[Tensor], branches: Mapping[View, Convolution], consumer: Map) -> Convolution | None:
    """One convolution for a map that is linear in the results of several, which differ only in weights and bias."""
    sums, producer = next(iter(branches.items()))
    others = [view for view in consumer.operands if view not in branches]
    vectors = {view: found for view in others if (found := by_channel(view, sums, producer.output))}
    if len(vectors) < len(others) or not is_static(static, *others):
        return None
    value = substituted(consumer.value, vectors)
    shape = views_of(producer.weights)[0].shape
    filters = [size if axis in (0, 1 + producer.problem.transposed) else 1 for axis, size in enumerate(shape)]
    spread = {view: found.broadcast(shape) for view in vectors.values() if (found := view.reshaped(filters))}
    weights: list[Expression] = []
    for view, branch in branches.items():
        term = fold(value, partial(_leaf, view), _linear)
        if not term or not branches.keys().isdisjoint(views_of(term.slope)):
            return None
        if not is_in_range(term.slope, sums.dtype):
            return None
        if term.slope != 1 and not is_static(static, branch.weights):
            return None  # Such weights are data, which a scale could take out of their type's range.
        scale = substituted(term.slope, spread)
        weights.append(branch.weights if scale == 1 else call("multiply", branch.weights, scale))
    if not np.isfinite(largest(substituted(value, dict.fromkeys(branches, 0.0)))):
        return None
    return replace(
        producer,
        output=producer.output.of(consumer.output.tensor),
        weights=reduce(partial(call, "add"), weights),
        bias=substituted(value, {view: branch.bias for view, branch in branches.items()}),
        folded=producer.folded + consumer.origins,
    )


def slope_of(value: Expression, x: View) -> Expression | None:
    """The factor of `x` in an expression, if that is linear in it."""
    term = fold(value, partial(_leaf, x), _linear)
    return term.slope if term else None


def is_static(static: Set[Tensor], *values: Expression) -> bool:
    """Whether expressions read only `static` tensors, and constants that a pass has added."""
    return all(view.tensor in static or view.tensor.data is not None for view in views_of(*values))


def is_in_range(scale: Expression, dtype: str) -> bool:
    least, most = HALF_SCALES if dtype == "float16" else SCALES
    return least <= largest(scale) <= most


def _leaf(sums: View, leaf: Expression) -> _Term:
    return _Term(leaf, 1.0 if leaf == sums else None)


def _linear(function: str, *arguments: _Term | None) -> _Term | None:
    """A call of linear terms, or None if that is not linear."""
    if len(terms := list(filter(None, arguments))) < len(arguments):
        return None
    value = call(function, *(term.value for term in terms))
    if all(term.slope is None for term in terms):
        return _Term(value, None)
    first, last = terms[0], terms[-1]
    if function == "add" and None in (first.slope, last.slope):
        return _Term(value, first.slope or last.slope)
    if function in ("add", "subtract"):
        return _Term(value, first.slope if last.slope is None else call(function, first.slope or 0.0, last.slope))
    if function in ("multiply", "divide") and first.slope is not None and last.slope is None:
        return _Term(value, call(function, first.slope, last.value))
    if function == "multiply" and first.slope is None and last.slope is not None:
        return _Term(value, call(function, last.slope, first.value))
    return None


def largest(value: Expression) -> float:
    """The largest magnitude of an expression of constants. Any other counts as 1."""
    constants = {view: view.values.astype(np.float32) for view in views_of(value) if view.tensor.data is not None}
    return float(np.max(np.abs(evaluate(value, constants)))) if constants.keys() == set(views_of(value)) else 1.0


def by_channel(view: View, sums: View, image: View) -> View | None:
    """An operand as a vector over an image's channels, if it varies with nothing else. The map sees that as `sums`."""
    channels = image.shape[1], image.strides[1]
    if any((sums.shape[axis], sums.strides[axis]) != channels for axis, stride in enumerate(view.strides) if stride):
        return None
    return replace(view, shape=channels[:1], strides=(sum(view.strides),))
