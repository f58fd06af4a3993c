"""Runs attention as two products and a softmax, where the device has no kernel for the whole of it.

The scores are float32, since a half would overflow, and only a bounded part of them exists at a time.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from autotune.algorithms.builder import ceil_div
from autotune.graph.builder import GraphBuilder
from autotune.graph.expressions import substituted
from autotune.graph.formulas import softmax_of
from autotune.graph.launches.attention import has_kernel
from autotune.graph.operations import ARGUMENT, Attention, Graph, Map, Operation
from autotune.graph.products import product
from autotune.graph.tensors import views_of
from autotune.plans.facts import Facts
from autotune.problems.precisions import PRECISIONS

#: The most scores of one part, unless a single query has more.
MAX_SCORES = 2**24


def split_attention(graph: Graph, facts: Facts | None) -> Graph:
    operations: list[Operation] = []
    for one in graph.operations:
        if isinstance(one, Attention) and not (facts and has_kernel(one, facts)):
            operations += (step for part in _parts(one) for step in _steps(part))
        else:
            operations.append(one)
    return replace(graph, operations=tuple(operations))


def _parts(whole: Attention) -> Iterator[Attention]:
    """Cuts it along the heads, and only then along the queries, whose parts each need all keys and values."""
    *rows, _ = whole.output.shape
    scores = math.prod(rows) * whole.key.shape[-2]
    if scores <= MAX_SCORES or math.prod(rows) == 1:
        yield whole
        return
    axis = next(axis for axis, size in enumerate(rows) if size > 1)
    step = ceil_div(rows[axis], ceil_div(rows[axis], max(1, MAX_SCORES * rows[axis] // scores)))
    for first in range(0, rows[axis], step):
        kept = range(rows[axis])[first : first + step]
        names = ("output", "query", "key", "value")[: 4 if axis < len(rows) - 1 else 2]
        views = {name: getattr(whole, name).sliced(axis, kept) for name in names}
        score = substituted(whole.score, {view: view.sliced(axis, kept) for view in views_of(whole.score)})
        yield from _parts(replace(whole, score=score, **views))


def _steps(attention: Attention) -> list[Operation]:
    builder, precision = GraphBuilder(attention.layout, None), attention.precision
    for number, view in enumerate(attention.operands):
        builder.strided_input(str(number), view, is_weight=False)
    builder.begin(attention.origins[0], "float32", *attention.origins[1:])
    dtype = PRECISIONS[precision].storage
    # TF32 holds every 16-bit number exactly.
    products = product(builder, attention.query, attention.key.swapped, precision if dtype == "float32" else "tf32")
    score = substituted(attention.score, {ARGUMENT: products})
    weights = softmax_of(builder, score, products.shape, [products.rank - 1], attention.empty_rows)
    builder.begin(attention.origins[0], dtype, *attention.origins[1:])
    result = product(builder, builder.map(weights, products.shape), attention.value, precision)
    return [*builder.operations, Map(output=attention.output, value=result, origins=attention.origins)]
