"""Keeps the result of a nearest upsampling by whole factors from being stored.

With the convolution after it, it becomes a transposed convolution: taps that read copies of one pixel are added up
beforehand. Doubling before a 3×3 kernel so gives a 4×4 kernel at stride 2, whose phases take 4/9 of the products.
Any other becomes a copy of a broadcast, which a map that follows can take in.
"""

from dataclasses import replace

import numpy as np

from autotune.graph.operations import Convolution, Graph, Map, Operation, Taps, Window
from autotune.graph.tensors import Tensor, View
from autotune.layers import problem_from
from autotune.plans.facts import Facts
from autotune.problems.convolution import size_fields


def fold_upsampling(graph: Graph, facts: Facts | None) -> Graph:
    upsamplings = {one.output: one for one in graph.operations if isinstance(one, Window) and _factors(one)}
    operations: list[Operation] = []
    for one in graph.operations:
        if isinstance(one, Convolution) and (window := upsamplings.get(one.input)) and _pays(one, window, graph, facts):
            operations += _transposed(one, window)
        elif isinstance(one, Window) and one.output in upsamplings:
            operations.append(_as_copy(one))
        else:
            operations.append(one)
    needed = {tensor for one in operations for tensor in one.inputs} | {view.tensor for view in graph.outputs.values()}
    return replace(graph, operations=tuple(one for one in operations if one.output.tensor in needed))


def _factors(window: Window) -> list[int]:
    """How many times it repeats each row and each column of an image, if it does nothing else."""
    if window.input.rank != 4 or window.taps.keys() != {2, 3} or window.input.dtype != window.output.dtype:
        return []
    factors = [window.output.shape[axis] // window.input.shape[axis] for axis in (2, 3)]
    repeats = (
        np.array_equal(taps.indices, np.arange(window.input.shape[axis]).repeat(factor)[:, None])
        and np.all(taps.weights == 1)
        for (axis, taps), factor in zip(sorted(window.taps.items()), factors, strict=True)
    )
    return factors if all(repeats) else []


def _as_copy(window: Window) -> Map:
    (batch, channels, height, width), (down, across) = window.input.shape, _factors(window)
    source = window.input.reshaped((batch, channels, height, 1, width, 1))
    target = window.output.reshaped(shape := (batch, channels, height, down, width, across))
    assert source is not None
    assert target is not None
    return Map(output=target, value=source.broadcast(shape), origins=window.origins)


def _pays(convolution: Convolution, window: Window, graph: Graph, facts: Facts | None) -> bool:
    """Folding pays where matrix units take NHWC, and store the phases in place. Elsewhere Winograd saves more."""
    if not facts or facts.profile != "desktop":
        return False
    problem, x = convolution.problem, window.input
    plain = all(
        axis.stride == axis.dilation == 1 and axis.kernel > max(1, axis.before, axis.after) for axis in problem.axes
    )
    in_layout = problem.layout == "nhwc" and x.is_dense((0, 2, 3, 1)) and x.size == x.tensor.size
    static = isinstance(convolution.weights, View) and convolution.weights.tensor in graph.static
    return problem.kind == "2-D" and problem.pads_with_zeros and plain and in_layout and static


def _transposed(convolution: Convolution, window: Window) -> list[Operation]:
    """An operation that sums the taps, and the transposed convolution with those sums."""
    problem, factors, weights = convolution.problem, _factors(window), convolution.weights
    assert isinstance(weights, View)
    taps = {}
    for axis, (kernel, factor) in enumerate(zip(problem.kernel, factors, strict=True), start=3):
        sources = kernel - 1 - np.arange(kernel + factor - 1)[:, None] + np.arange(factor)
        taps[axis] = Taps(np.where((sources >= 0) & (sources < kernel), sources, -1))
    weights, kernel_size = weights.transposed((0, 2, 1, 3, 4)), [len(one.indices) for one in taps.values()]
    shape = *weights.shape[:3], *kernel_size
    sums = View.dense(Tensor(int(np.prod(shape)), "float32"), shape)
    cropping = [problem.kernel[side % 2] - 1 - pad for side, pad in enumerate(problem.padding)]
    fields = problem.shape() | size_fields(window.input.shape[2:]) | {"transposed": True, "padding": cropping}
    fields |= {"kernel": kernel_size, "stride": factors}
    problem = problem_from(fields, precision=problem.precision, layout=problem.layout)
    origins = convolution.origins + window.origins
    return [
        Window(output=sums, input=weights, taps=taps, origins=()),
        replace(convolution, problem=problem, input=window.input, weights=sums, origins=origins),
    ]
