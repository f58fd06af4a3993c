"""A gain for each filter, wherever a kernel adds the bias."""

import dataclasses
import random

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.transposed import configured
from tests.algorithms.test_contract import TYPICAL
from tests.helpers import CONVOLUTIONS, error_of, for_algorithm, reference_for, run_plan, shape, tensors, verify
from tests.support.configurations import random_configuration

IN_HALF = [name for name in CONVOLUTIONS if "fp16" in ALGORITHMS[name].precisions]


def with_gains(problem):
    return dataclasses.replace(problem, precision="fp16", gains=("bias",))


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_HALF)
def test_each_family(name, device, queue):
    problem = with_gains(for_algorithm(name, shape(TYPICAL[name])))
    plan = random_configuration(name, problem, device.facts, random.Random(name)).plan()
    x, w, bias = tensors(problem.whole)
    gains = np.float16(2.0 ** np.random.default_rng(0).integers(-8, 3, bias.shape))
    expected = reference_for(problem.whole, x, w * np.float64(gains)[:, None, None, None], bias * np.float64(gains))
    assert error_of(run_plan(queue, problem, plan, x, w, np.concatenate([bias, gains])), expected) < 2e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "config"),
    [
        ("matrix_gemm", "2,16,5,4,12,4,4,pad=1,stride=2,groups=2,transposed=true,layout=nhwc", {}),
        ("matrix_gemm", "1,64,3,4,8,2,2,stride=2,transposed=true", {"split_k": 2, "unroll": 1}),
        ("direct", "2,6,5,4,7,3,3,stride=2,transposed=true", {}),
        ("winograd", "2,9,8,9,5,3,3,pad=1", {"exchange": True, "tile_height": 2, "tile_width": 2}),
        ("depthwise", "2,6,7,7,6,3,3,pad=1,groups=6", {"stage": True, "vector": 1}),
    ],
)
def test_a_special_path(name, text, config, device, context):
    problem = with_gains(shape(text))
    plan = configured(ALGORITHMS[name], problem, config, dataclasses.replace(device.facts, features=())).plan()
    assert verify(problem, plan, device, context) < 2e-3


def test_the_check_notices_gains_that_are_left_out(device, context):
    problem = with_gains(shape("2,6,5,4,7,3,3"))
    assert verify(problem, ALGORITHMS["direct"].configure(problem.whole, {}, device.facts).plan(), device, context) > 1
