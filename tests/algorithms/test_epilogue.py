"""Every family computes every epilogue."""

import random
import struct

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.checking import ReferenceChecker
from autotune.plans.outcome import Failure
from autotune.problems.epilogue import Activation, Epilogue, Residual, activation_named
from autotune.problems.precisions import BUDGETS
from autotune.runners.opencl.runner import LocalRunner
from tests.algorithms.test_contract import ROUNDS
from tests.helpers import (
    CONVOLUTIONS,
    error_of,
    from_quads,
    random_algorithm,
    random_configuration,
    reference_for,
    run_plan,
    shape,
    tensors,
    to_quads,
    with_epilogue,
)
from tests.support.activations import ACTIVATIONS

pytestmark = pytest.mark.slow

#: One for each function that is compiled into a kernel.
COMPILED = ["relu6", ("leaky_relu", -1.5), "silu", "gelu", "gelu_tanh", "hardswish", "sigmoid", "tanh"]


def check_epilogue(algorithm, queue, name, mode, *, dynamic_shape=False, offset=0.0):
    problem, (activation, constants) = algorithm.problem, activation_named(name)
    print(problem, problem.precision, problem.layout, algorithm.config, mode)
    x, w, bias = tensors(problem)
    bias += offset
    residual = np.random.default_rng(1).standard_normal(problem.output_shape).astype(problem.dtype)
    expected = reference_for(problem, x, w, bias)
    expected = ACTIVATIONS[name](expected + residual * (mode == Residual.BEFORE)) + residual * (mode == Residual.AFTER)
    if problem.layout == "nc4hw4":  # The lanes that pad the filters are written as zeros, whatever the residual's hold.
        expected = to_quads(from_quads(expected, problem.out_channels))
        residual = to_quads(from_quads(residual, problem.out_channels), np.nan)

    plan = with_epilogue(algorithm, Epilogue(activation, mode)).plan(dynamic_shape=dynamic_shape)
    y = run_plan(queue, problem, plan, x, w, bias, struct.unpack("<2f", bytes(constants)), residual if mode else None)
    assert error_of(y, expected) < BUDGETS[problem.precision]
    return plan


@pytest.mark.parametrize("family", CONVOLUTIONS)
@pytest.mark.parametrize("name", COMPILED, ids=str)
@pytest.mark.parametrize("round_number", range(ROUNDS))
def test_activation_and_residual(family, name, round_number, device, queue):
    """Three rounds give each pair of a family and an activation all three uses of a residual."""
    rng = random.Random(f"{family} {name} {round_number}")
    mode = Residual((1 + COMPILED.index(name) + round_number + len(family) * (name != "relu6")) % 3)
    algorithm = random_algorithm(family, device.facts, rng, largest=16)
    plan = check_epilogue(algorithm, queue, name, mode, dynamic_shape=rng.random() < 0.25)
    assert len(plan.launches) == len(algorithm.plan().launches)


@pytest.mark.parametrize(
    ("family", "layout", "precision"),
    [
        ("split", "nchw", "fp32"),
        ("split", "nhwc", "fp16"),
        ("matrix_gemm", "nchw", "fp16"),
        ("matrix_direct", "nhwc", "tf32"),
        ("mobile_direct", "nc4hw4", "fp32"),
        ("mobile_direct", "nchw", "fp16"),
    ],
)
def test_split_k_runs_the_epilogue_once(family, layout, precision, device, queue):
    problem = shape("1,96,4,6,18,3,3,pad=1", layout=layout, precision=precision)
    algorithm = random_configuration(family, problem, device.facts, random.Random(family), split_k=2)
    check_epilogue(algorithm, queue, "sigmoid", Residual.BEFORE)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("round_number", range(ROUNDS))
def test_tensor_core_tiles_with_many_subtiles_take_a_residual(layout, precision, round_number, device, queue):
    rng = random.Random(f"{layout} {precision} {round_number}")
    problem = shape("3,16,12,20,136,1,1", layout=layout, precision=precision)
    mma_n = rng.choice([96, 128] if precision == "fp32" else [128, 256])
    algorithm = random_configuration("matrix_gemm", problem, device.facts, rng, mma_n=mma_n, split_k=1)
    check_epilogue(algorithm, queue, "relu", Residual.BEFORE)


@pytest.mark.parametrize("family", ["direct", "matrix_gemm"])
@pytest.mark.parametrize(("name", "offset"), [("silu", -7), ("gelu", -4), ("gelu_tanh", -4), ("sigmoid", -7)])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_activations_are_exact_in_their_tails(family, name, offset, precision, device, queue):
    """All outputs are tiny here, so an approximation with a small absolute error would fail."""
    problem = shape("2,8,8,8,16,1,1", precision=precision)
    fixed = {"precise": precision == "fp32", "split_k": 1} if family == "matrix_gemm" else {}
    algorithm = random_configuration(family, problem, device.facts, random.Random(0), **fixed)
    check_epilogue(algorithm, queue, name, Residual.NONE, offset=offset)


@pytest.mark.parametrize("activation", Activation)
def test_the_checker_tells_each_epilogue_from_the_next(activation, device, queue):
    problem = shape("1,8,9,9,6,3,3", layout="nc4hw4")
    algorithm = ALGORITHMS["mobile_direct"].configure(problem, {}, device.facts)
    right = Epilogue(activation, Residual(1 + activation % 2))
    checker = ReferenceChecker(
        LocalRunner(queue.context, device.opencl), with_epilogue(algorithm, right).problem, device.facts
    )

    def error(epilogue):
        checker.load("plan", with_epilogue(algorithm, epilogue).plan())
        checker.run_poisoned("plan")
        return checker.check("plan")

    assert error(right) < 1e-6
    with pytest.raises(Failure, match="over the budget"):
        error(Epilogue(Activation((activation + 1) % len(Activation)), right.residual))
