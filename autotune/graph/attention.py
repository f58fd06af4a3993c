"""Attention, as an operator of its own and in its spellings with two products and a softmax."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autotune.graph.builder import GraphBuilder
from autotune.graph.expressions import Call, Expression, call, substituted, without_factor
from autotune.graph.operations import ARGUMENT, EmptyRows, Map, Origin
from autotune.graph.reindexing import Reindexing
from autotune.graph.sources import Product, Softmax
from autotune.graph.tensors import Table, View, views_of

#: The most elementwise operators that are looked through in a row, and the most tensors that scores may read.
MAX_DEPTH, MAX_INPUTS = 8, 6


def scaled_dot_product(
    builder: GraphBuilder, tensors: Sequence[View], score: Expression, precision: str | None = None
) -> View:
    """The attention of a query, a key and a value. Heads come third from the end, and may share keys and values.

    `score` is an expression of each product as `ARGUMENT`, and of masks. A query whose keys are all masked gives zeros.
    """
    (query, key, value), shape = tensors, (*tensors[0].shape[:-1], tensors[2].shape[-1])
    masks = {view: view.broadcast((*shape[:-1], key.shape[-2])) for view in views_of(score)}
    if query.rank > 2 and 1 < (groups := key.shape[-3]) < query.shape[-3]:

        def grouped(x: View) -> View:
            return builder.reshape(x, (*x.shape[:-3], groups, x.shape[-3] // groups, *x.shape[-2:]))

        query, key, value = map(grouped, tensors)
        masks = {view: grouped(whole) for view, whole in masks.items()}
    return builder.reshape(builder.attend((query, key, value), substituted(score, masks), "masked", precision), shape)


def masked(score: Expression, mask: Expression) -> Expression:
    """Adds a mask to the scores. A boolean one is true for the keys that count."""
    return call("add", score, call("where", mask, 0.0, -np.inf) if getattr(mask, "dtype", "") == "bool" else mask)


def distances(queries: int, keys: int, first_query: int = 0) -> View:
    """How far each key lies after each query. A causal mask keeps the keys for which that is not positive."""
    ramp = View.constant(np.arange(1 - queries, keys, dtype=np.float32) - first_query)
    return View(ramp.tensor, (queries, keys), (-1, 1), queries - 1)


def recognised(builder: GraphBuilder, weights: View, value: View, precision: str | None) -> View | None:
    """weights @ value as attention, if the weights are the softmax of a function of a product of two activations."""
    # ATen merges the heads' axes for each product. The operators in between still have them.
    source, batch = builder.sources.get(weights.tensor), weights.shape[:-2]
    if not source or builder.is_static(value):
        return None
    for heads in dict.fromkeys((source.output.shape[:-2], batch)):
        if np.prod(heads) == np.prod(batch):
            apart = [x.reshaped((*heads, *x.shape[-2:])) for x in (weights, value)]
            if apart[0] and apart[1] and (found := _Spelling(builder).attention(apart[0], apart[1], precision)):
                return builder.reshape(found, (*batch, *found.shape[-2:]))
    return None


class _Spelling:
    """Follows tensors back through what computed them, and notes the nodes on the way."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder, self._origins = builder, dict[Origin, None]()

    def attention(self, weights: View, value: View, precision: str | None) -> View | None:
        powers, empty_rows = _without_guard(self._inlined(weights))
        if not (isinstance(powers, View) and isinstance(softmax := self._builder.sources.get(powers.tensor), Softmax)):
            return None
        # The keys must be just the axis that the softmax runs along.
        along = softmax.output.shape[softmax.axis], softmax.output.strides[softmax.axis]
        inputs = Reindexing(softmax.output, [softmax.input]).operands_under(powers)
        if not inputs or (powers.shape[-1], powers.strides[-1]) != along:
            return None
        self._origins |= dict.fromkeys(softmax.origins)
        score = self._inlined(inputs[softmax.input])
        if len(views_of(score)) > MAX_INPUTS:
            return None
        for products in views_of(score):
            if factors := self._factors(products):
                (query, first), (key, second) = map(self._unscaled, factors)
                score = substituted(score, {products: ARGUMENT if first * second == 1 else ARGUMENT * (first * second)})
                tensors, empty_rows = (query, key, self._uncopied(value)), empty_rows or softmax.empty_rows
                self._builder.origins = (*self._origins, *self._builder.origins)
                return self._builder.attend(tensors, score, empty_rows, precision)
        return None

    def _factors(self, products: View) -> tuple[View, View] | None:
        """The query and the key, if the view has the product of each row of one with each row of the other."""
        source = self._builder.sources.get(products.tensor)
        if not isinstance(source, Product) or any(map(self._builder.is_static, (source.first, source.second))):
            return None
        factors = source.first, source.second.swapped
        # Each product stands for the first channel of its two rows.
        rows, columns = (x.sliced(x.rank - 1, range(1)) for x in factors)
        starts = rows.broadcast(source.output.shape), columns.swapped.broadcast(source.output.shape)
        if not (under := Reindexing(source.output, starts).operands_under(products)):
            return None
        pairs = [(under[start], x) for start, x in zip(starts, factors, strict=True)]
        for (query, of_query), (key, of_key) in (pairs, pairs[::-1]):
            if not query.strides[-1] and not key.strides[-2]:
                self._origins |= dict.fromkeys(source.origins)
                return _with_channels(query, of_query), _with_channels(key.swapped, of_key)
        return None

    def _unscaled(self, x: View) -> tuple[View, float]:
        """A view and a number whose product is `x`."""
        if (value := self._step(x)) is None:
            return x, 1.0
        inner, scale = without_factor(value)
        if not isinstance(inner, View) or (inner is not value and inner.dtype != x.dtype):
            return x, 1.0
        self._origins |= dict.fromkeys(self._builder.sources[x.tensor].origins)
        inner, more = self._unscaled(inner)
        return inner, scale * more

    def _uncopied(self, x: View) -> View:
        return self._uncopied(copied) if isinstance(copied := self._step(x), View) else x

    def _inlined(self, x: View, depth: int = MAX_DEPTH) -> Expression:
        """The view as an expression of products or of softmaxes. A part that has none, such as a mask, stays a view."""
        if not depth or (value := self._step(x)) is None:
            return x
        parts = {view: self._inlined(view, depth - 1) for view in views_of(value)}
        leaves = (self._builder.sources.get(view.tensor) for view in views_of(*parts.values()))
        if not any(isinstance(one, Product | Softmax) and one.output.size >= x.size for one in leaves):
            return x
        self._origins |= dict.fromkeys(self._builder.sources[x.tensor].origins)
        return substituted(value, parts)

    def _step(self, x: View) -> Expression | None:
        """The view as an expression of the operands of the map that computed it."""
        source = self._builder.sources.get(x.tensor)
        if not isinstance(source, Map) or any(isinstance(view, Table) for view in (x, *source.operands)):
            return None
        under = Reindexing(source.output, source.operands).operands_under(x)
        return substituted(source.value, under) if under else None


def _without_guard(weights: Expression) -> tuple[Expression, EmptyRows]:
    """Takes off a rounding, which the kernels do anyway, and the exporters' replacement of NaN by 0."""
    match weights:
        case Call("to_half" | "to_bfloat" | "to_float", (inner,)):
            return _without_guard(inner)
        case Call("where", (Call("not_equal", (a, b)), 0, inner)) if a == b == inner:
            return inner, "nan"
    return weights, None


def _with_channels(starts: View, like: View) -> View:
    """The rows that begin at the places in the first column of `starts`."""
    return replace(starts, shape=(*starts.shape[:-1], like.shape[-1]), strides=(*starts.strides[:-1], like.strides[-1]))
