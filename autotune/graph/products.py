"""Matrix products, spelled as 1×1 convolutions. Every reader uses these."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from autotune.graph.attention import recognised
from autotune.graph.builder import GraphBuilder
from autotune.graph.sources import Product
from autotune.graph.tensors import View


def matmul(builder: GraphBuilder, a: View, b: View, precision: str | None = None) -> View:
    """a @ b, for batches of matrices that are broadcast against each other. It may be the last step of attention."""
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} cannot be multiplied")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (x.broadcast((*batch, *x.shape[-2:])) for x in (a, b))
    if found := recognised(builder, a, b, precision):
        return found
    if found := recognised(builder, b.swapped, a.swapped, precision):
        return found.swapped
    result = product(builder, a, b, precision)
    builder.sources[result.tensor] = Product(result, a, b, builder.origins)
    return result


def product(builder: GraphBuilder, a: View, b: View, precision: str | None) -> View:
    """a @ b for equal batches. The operand that seldom changes, or else the smaller, is packed as the weights."""
    if (builder.is_static(a), -a.distinct) > (builder.is_static(b), -b.distinct):
        return _by_weights(builder, b.swapped, a.swapped, precision).swapped
    return _by_weights(builder, a, b, precision)


def _by_weights(builder: GraphBuilder, x: View, weights: View, precision: str | None) -> View:
    """x @ weights. An axis of the batch along which only one of them varies lengthens that one's matrix."""
    *batch, rows, inner = x.shape
    shape, last, is_static = (*batch, rows, weights.shape[-1]), x.rank - 1, builder.is_static(weights)
    pixel_axes = [axis for axis in range(len(batch)) if not weights.strides[axis]]
    filter_axes = [axis for axis in range(len(batch)) if weights.strides[axis] and not x.strides[axis]]
    group_axes = [axis for axis in range(len(batch)) if weights.strides[axis] and x.strides[axis]]
    x, weights = _first_along(x, filter_axes), _first_along(weights, pixel_axes)
    if is_static and len(pixel_axes) == len(batch):
        return _linear(builder, x, builder.reshape(weights, weights.shape[-2:]), precision)

    pixel_axes, filter_axes = [*pixel_axes, last - 1], [*filter_axes, last]
    pixels, groups, filters = (math.prod(shape[a] for a in axes) for axes in (pixel_axes, group_axes, filter_axes))
    order = [*pixel_axes, *group_axes, *filter_axes]
    if builder.layout == "nhwc":
        image = builder.reshape(x.transposed(order), (1, 1, pixels, groups * inner)).transposed((0, 3, 1, 2))
    else:
        image = builder.reshape(x.transposed([*group_axes, *filter_axes, *pixel_axes]), (1, groups * inner, 1, pixels))
    fields: dict[str, object] = {"matrices": groups, "rows": filters, "inner": inner, "columns": pixels}
    if is_static or precision == "int8":  # Only a convolution has an int8 form.
        fields = {"in_channels": groups * inner, "out_channels": groups * filters, "groups": groups}
        fields |= {"height": 1, "width": pixels, "kernel": 1}
    weights = weights.transposed([*group_axes, *filter_axes, *pixel_axes])
    y = builder.convolve(image, weights, None, fields | {"precision": precision}).transposed((0, 2, 3, 1))
    return builder.reshape(y, [shape[axis] for axis in order]).transposed(np.argsort(order).tolist())


def _linear(builder: GraphBuilder, x: View, weights: View, precision: str | None) -> View:
    """x @ weights for one matrix of weights. The channels are the last axis of `x`."""
    *rows, channels = x.shape
    # The rows are spread over images and pixels as they come, so that a transposed image needs no copy.
    batch, *plane = rows if len(rows) <= 3 else [math.prod(rows)]
    height, width = (1, 1, *plane)[-2:]
    image = builder.reshape(x, (batch, height, width, channels)).transposed((0, 3, 1, 2))
    fields = {"batch": batch, "in_channels": channels, "height": height, "width": width}
    layer = {**fields, "out_channels": weights.shape[1], "kernel": 1, "precision": precision}
    result = builder.convolve(image, weights.swapped, None, layer)
    return builder.reshape(result.transposed((0, 2, 3, 1)), (*rows, weights.shape[1]))


def _first_along(x: View, axes: Sequence[int]) -> View:
    for axis in axes:
        x = x.sliced(axis, range(1))
    return x


#: A tensor, and a label for each of its axes.
Term = tuple[View, Sequence[Hashable]]


def einsum(builder: GraphBuilder, terms: Sequence[Term], result: Sequence[Hashable]) -> View:
    """Einstein summation: the product of the terms, summed along each label that `result` lacks."""
    x, labels = terms[0]
    for number, (y, others) in enumerate(terms[1:], start=2):
        needed = [*result, *(label for _, later in terms[number:] for label in later)]
        x, labels = _contracted(builder, (x, labels), (y, others), needed)
    x, labels = _summed(builder, (x, labels), result)
    return _arranged(x, labels, result)


def _contracted(builder: GraphBuilder, first: Term, second: Term, needed: Sequence[Hashable]) -> Term:
    """The product of two terms, which keeps only the labels that are `needed`."""
    a, of_a = _summed(builder, first, [*needed, *second[1]])
    b, of_b = _summed(builder, second, [*needed, *of_a])
    inner = [label for label in of_a if label not in needed]
    # A term that has no label of its own is one row, or one column.
    row = [object(), *(label for label in of_a if label not in of_b)][-1]
    column = [object(), *(label for label in of_b if label not in of_a)][-1]
    batch = [label for label in dict.fromkeys((*of_a, *of_b)) if label not in (*inner, row, column)]
    a, b = _arranged(a, of_a, [*batch, row, *inner]), _arranged(b, of_b, [*batch, column, *inner])
    outer = len(batch) + 1
    if not inner:
        a, b = (builder.reshape(x, (*x.shape, 1)) for x in (a, b))
        return builder.map(a * b.swapped, np.broadcast_shapes(a.shape, b.swapped.shape)), [*batch, row, column]
    sizes = np.broadcast_shapes(a.shape[outer:], b.shape[outer:])
    a, b = (builder.reshape(x.broadcast(x.shape[:outer] + sizes), (*x.shape[:outer], math.prod(sizes))) for x in (a, b))
    return matmul(builder, a, b.swapped), [*batch, row, column]


def _summed(builder: GraphBuilder, term: Term, needed: Sequence[Hashable]) -> Term:
    """The term with each label once, and summed along those that are not `needed`."""
    labels = list(dict.fromkeys(term[1]))
    x = _arranged(*term, labels)
    if axes := [axis for axis, label in enumerate(labels) if label not in needed and x.shape[axis] > 1]:
        x = builder.reduce(x, x.shape, axes, "sum")
    kept = [label for label in labels if label in needed]
    return _arranged(x, labels, kept), kept


def _arranged(x: View, labels: Sequence[Hashable], wanted: Sequence[Hashable]) -> View:
    """The view with the `wanted` axes. One that it lacks has size 1, and a label that it repeats gives a diagonal."""
    axes = [[axis for axis, own in enumerate(labels) if own == label] for label in wanted]
    shape = tuple(min((x.shape[axis] for axis in same), default=1) for same in axes)
    return View(x.tensor, shape, tuple(sum(x.strides[axis] for axis in same) for same in axes), x.offset)
