"""Makes a scale, a shift and an activation, such as a batch norm and a ReLU, the prologue of the layers that read them.

`(x - mean) * scale + bias` becomes one multiply-add. Its shift is rounded once, which moves a result by no more than
the rounding of an input near the mean does.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from autotune.algorithms.builder import is_pointwise
from autotune.algorithms.cpu.gemm import CpuGemm
from autotune.algorithms.gemm.implicit import Gemm
from autotune.algorithms.matrix.convolution import MatrixDirect
from autotune.algorithms.matrix.instructions import Instruction, instructions_of
from autotune.graph.expressions import FLOAT, Call, Expression, call, nodes_of, substituted, type_of
from autotune.graph.operations import Convolution, Graph, Map, Operation
from autotune.graph.passes.fuse_activation import recognised
from autotune.graph.passes.merging import rewritten, with_argument
from autotune.graph.tensors import Table, Tensor, View, constant_value, views_of
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import Activation
from autotune.problems.prologue import PROLOGUE_ACTIVATIONS, Prologue

#: On a GPU each tile of filters applies the prologue again. Past these filters, that costs more than a map does. The
#: second bound is for SiLU, and for layers with taps, which have no time to spare beside their products.
MAX_FILTERS, MAX_SLOW_FILTERS = 512, 128
#: A mobile kernel has no local memory, so each work-item applies it again, for its 4 to 16 filters.
MAX_MOBILE_FILTERS = 128


def fuse_prologues(graph: Graph, facts: Facts) -> Graph:
    readers: dict[Tensor, list[Operation]] = defaultdict(list)
    for operation in graph.operations:
        for view in operation.operands:
            readers[view.tensor].append(operation)
    writers = Counter(operation.output.tensor for operation in graph.operations)
    kept = graph.static | {view.tensor for view in graph.outputs.values()}

    replaced: dict[Operation, list[Operation]] = {}
    for one in graph.operations:
        result = one.output.tensor
        if (
            not isinstance(one, Map)
            or one.reduction
            or isinstance(one.value, View)
            or result in kept
            or writers[result] > 1
        ):
            continue
        layers = [each for each in readers[result] if type(each) is Convolution and each.input == one.output]
        if len(set(layers)) == len(readers[result]) > 0:
            replaced |= _fused(one, layers, graph.static, facts)
    return rewritten(graph, replaced)


def _pays(problem: Problem, prologue: Prologue, facts: Facts) -> bool:
    """Whether the kernels that win such a layer take a prologue, and apply it seldom enough to each input."""
    if problem.kind != "2-D" or problem.groups > 1 or not problem.has_constant_weights or problem.in_channels % 8:
        return False
    if facts.profile == "mobile":
        is_cheap = prologue.activation != Activation.SILU and problem.out_channels <= MAX_MOBILE_FILTERS
        return is_cheap and is_pointwise(problem)
    if facts.profile == "cpu":
        is_gemm = problem.layout == "nhwc" and CpuGemm.is_good_default(problem, facts)
        return is_gemm and is_pointwise(problem) and problem.in_channels >= 16
    if problem.out_channels > (
        MAX_SLOW_FILTERS if problem.taps > 1 or prologue.activation == Activation.SILU else MAX_FILTERS
    ):
        return False
    if problem.taps > 1:  # Only the tensor cores' direct kernels load a pixel once for all taps.
        is_direct = Instruction.WGMMA in instructions_of(facts) and not MatrixDirect.refusal(problem)
        return is_direct and problem.element_bytes == 2 and problem.stride == (1, 1) and problem.layout == "nhwc"
    return bool(instructions_of(facts)) or (is_pointwise(problem) and Gemm.is_good_default(problem, facts))


def _fused(
    before: Map, layers: Sequence[Convolution], static: Set[Tensor], facts: Facts
) -> dict[Operation, list[Operation]]:
    """What takes the place of a map and of each layer that reads it. It is empty unless a prologue can, and pays."""
    views, output = set(before.operands), before.output
    if any(isinstance(view, Table) or type_of(view) != FLOAT for view in views):
        return {}
    match [view for view in views if any(view.strides[2:])]:
        case [x] if x == output.of(x.tensor) and (x.tensor.size, x.dtype) == (output.size, output.dtype):
            inner = next(node for node in nodes_of(before.value) if set(views_of(node)) == views)
        case _:
            return {}
    outer, terms = with_argument(before.value, inner), _scale_and_shift(inner, x)
    activation = None if views_of(outer) else recognised(outer, x.dtype)
    if not (terms and activation and activation[0] in PROLOGUE_ACTIVATIONS):
        return {}
    prologue = Prologue(*activation, has_shift=len(terms) > 1, per_image=any(one.strides[0] for one in views - {x}))
    if not all(_pays(layer.problem, prologue, facts) for layer in layers):
        return {}
    if not (found := _stored(terms, prologue.operand(*x.shape[:2]).extents, static)):
        return {}
    affine, maps = found
    fused: dict[Operation, list[Operation]] = {before: [replace(one, origins=before.origins) for one in maps]}
    for layer in layers:
        problem, origins = replace(layer.problem, prologue=prologue), layer.origins + before.origins
        fused[layer] = [replace(layer, problem=problem, input=x, affine=affine, origins=origins)]
    return fused


def _scale_and_shift(value: Expression, x: View) -> list[Expression] | None:
    """The scale and any shift of an expression that takes `x` through a chain of arithmetic, and uses it only once."""
    match value:
        case View():
            return [1.0]
        case Call("add" | "multiply" as function, (other, inner)) if x not in views_of(other):
            pass
        case Call("add" | "multiply" | "subtract" | "divide" as function, (inner, other)) if x not in views_of(other):
            pass
        case _:
            return None
    if not (terms := _scale_and_shift(inner, x)):
        return None
    if function in ("multiply", "divide"):
        return [other if term == 1 and function == "multiply" else call(function, term, other) for term in terms]
    scale, shift = (*terms, 0.0)[:2]
    return [scale, other if shift == 0 and function == "add" else call(function, shift, other)]


def _stored(terms: list[Expression], shape: Sequence[int], static: Set[Tensor]) -> tuple[View, list[Map]] | None:
    """The prologue's operand and the maps that fill it, unless each call would take more launches than before."""
    each, views = (*shape[1:], 1, 1), views_of(*terms)
    terms = [substituted(term, {view: replace(view, shape=each) for view in views}) for term in terms]
    values = [constant_value(term) for term in terms]
    if all(one is not None for one in values):
        data = np.stack([np.broadcast_to(one, each) for one in values]).astype(FLOAT).reshape(shape)
        return (View.constant(data), []) if np.isfinite(data).all() else None

    def parts(tensor: Tensor) -> list[View]:
        return [replace(View.dense(tensor, each), offset=place * math.prod(each)) for place in range(len(terms))]

    if terms == parts(tensor := views[0].tensor) and (tensor.size, tensor.dtype) == (math.prod(shape), FLOAT):
        return View.dense(tensor, shape), []
    if len(terms) > 1 and not all(view.tensor in static for view in views):
        return None
    tensor = Tensor(math.prod(shape), FLOAT)
    maps = [Map(output=part, value=term, origins=()) for part, term in zip(parts(tensor), terms, strict=True)]
    return View.dense(tensor, shape), maps
