"""Makes a max pooling that alone reads a layer's result part of that layer, as in a stem or a stage of VGG."""

from dataclasses import replace

import numpy as np

from autotune.algorithms.matrix.convolution import MatrixDirect
from autotune.algorithms.matrix.instructions import Instruction, instructions_of
from autotune.graph.operations import Convolution, Graph, Operation, Window
from autotune.graph.passes.merging import origins_of, readers_of, rewritten
from autotune.graph.taps import pooling
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.pool import STRIDE, Pool

POOLS = Pool(2, 0), Pool(3, 1), Pool(3, 0)


def fuse_pools(graph: Graph, facts: Facts) -> Graph:
    readers, replacements = readers_of(graph), dict[Operation, list[Operation]]()
    for layer in graph.operations:
        if not isinstance(layer, Convolution) or layer.residual or not _pays(layer.problem, facts):
            continue
        match readers[layer.output.tensor]:
            case [Window(reduction="max") as window] if window.input == layer.output and (pool := _pool_of(window)):
                problem, origins = replace(layer.problem, pool=pool), origins_of(layer, window)
                replacements[layer] = [replace(layer, problem=problem, output=window.output, origins=origins)]
                replacements[window] = []
    return rewritten(graph, replacements)


def _pays(problem: Problem, facts: Facts) -> bool:
    """Whether the kernels that win such a layer hold a rectangle of its outputs, and have room to pool it."""
    is_direct = problem.kind == "2-D" and problem.groups == 1 and not MatrixDirect.refusal(problem)
    return is_direct and MatrixDirect.can_pool(problem) and Instruction.WGMMA in instructions_of(facts)


def _pool_of(window: Window) -> Pool | None:
    x, y = window.input, window.output
    if window.taps.keys() != {2, 3} or y.dtype != x.dtype or y.size != y.tensor.size or not y.is_dense(x.order):
        return None

    def matches(pool: Pool, axis: int) -> bool:
        size, taps = x.shape[axis], window.taps[axis]
        own = pooling(size, max(0, pool.axis(size).outputs), pool.kernel, STRIDE, 1, (pool.padding, pool.padding))
        return np.array_equal(taps.indices, own.indices)

    return next((pool for pool in POOLS if matches(pool, 2) and matches(pool, 3)), None)
