"""Fuses an activation into a convolution's epilogue.

Exporters spell SiLU, GELU and hard-swish in many ways. So an activation is recognised by its values, and not by its
form: it must equal one of the epilogue's on a fine grid, far out on both sides, and around each of its own numbers.
"""

import math
from dataclasses import replace

import numpy as np

from autotune.checking.reference import exact_activation
from autotune.graph.expressions import Expression, evaluate, nodes_of
from autotune.graph.operations import Convolution, Map, Operation
from autotune.graph.passes.merging import read_in_place
from autotune.graph.tensors import View
from autotune.problems.epilogue import UNBOUNDED, Activation, ActivationConstants

_SIZES = np.concatenate([np.arange(0, 8, 1 / 16), np.geomspace(1e-6, 1e12, 64)])
#: A model's numbers are rounded to its type. The two kinds of GELU differ by more than either tolerance.
TOLERANCES = {"float32": 3e-7, "float16": 3e-4, "bfloat16": 3e-4}


def fuse_activation(producer: Operation, consumer: Map) -> Operation | None:
    if not (isinstance(producer, Convolution) and producer.is_linear and (sums := read_in_place(producer, consumer))):
        return None
    if consumer.operands != (sums,) or not (found := _recognised(consumer.value, sums)):
        return None
    problem = replace(producer.problem, epilogue=replace(producer.problem.epilogue, activation=found[0]))
    return replace(producer, output=producer.output.of(consumer.output.tensor), problem=problem, constants=found[1])


def _recognised(value: Expression, x: View) -> tuple[Activation, ActivationConstants] | None:
    numbers = [abs(node) for node in nodes_of(value) if isinstance(node, float) and math.isfinite(node)]
    sizes = np.concatenate([_SIZES, np.outer(numbers, [0.5, 1, 2]).ravel()])
    grid = np.concatenate([-sizes, sizes])
    found = evaluate(value, {x: grid})
    with np.errstate(all="ignore"):
        low, high, at_minus_one = evaluate(value, {x: np.array([-math.inf, math.inf, -1])}).astype(np.float32).tolist()
        candidates = dict.fromkeys(Activation, UNBOUNDED)
        candidates[Activation.CLAMP] = ActivationConstants(low, high)
        candidates[Activation.LEAKY_RELU] = ActivationConstants(slope=-at_minus_one)
        for activation, given in candidates.items():
            expected = exact_activation(grid, activation, given)
            # In a flat tail the output is almost zero, so there a difference counts relative to the input, up to 1.
            scale = np.maximum(np.abs(expected), np.minimum(np.abs(grid), 1))
            if np.isfinite(scale).all() and (np.abs(found - expected) <= TOLERANCES[x.dtype] * scale).all():
                return activation, given
    return None
