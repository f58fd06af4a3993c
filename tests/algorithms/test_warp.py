"""matrix_warp. Without tensor cores its instruction is emulated, with the same tiles and packed weights."""

import random

import numpy as np
import pytest

from autotune.algorithms import NotApplicable
from autotune.algorithms.matrix.warp import MatrixWarp
from autotune.problems.limits import Limits
from autotune.selection.fitting import fitter_for
from tests.algorithms.test_contract import ROUNDS, check
from tests.algorithms.test_matrix import AMPERE, HOPPER
from tests.helpers import error_of, reference_for, run_plan, shape, tensors
from tests.support.configurations import random_configuration

pytestmark = pytest.mark.slow

LAYERS = {
    "four pixels in a load": "3,72,6,6,40,1,1",
    "odd planes": "2,160,7,7,21,1,1",
    "channels in a load": "2,96,5,7,44,1,1,layout=nhwc",
    "two filters in a store": "2,40,5,7,18,1,1,layout=nhwc,precision=tf32",
    "groups": "2,32,6,8,24,3,3,pad=1,groups=2",
    "reflection": "2,8,6,8,9,3,3,pad=1,padding_mode=reflect",
}


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("sliced_k", [1, 3])
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_each_way_to_load_and_store(kind, sliced_k, seed, device, queue):
    rng = random.Random(f"{kind} {sliced_k} {seed}")
    algorithm = random_configuration("matrix_warp", shape(LAYERS[kind]), device.facts, rng, sliced_k=sliced_k, vector=4)
    check(algorithm, device, queue)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("facts", [AMPERE, HOPPER], ids=["ampere", "hopper"])
def test_each_kind_has_a_start_on_tensor_cores(kind, facts):
    assert not next(fitter_for(shape(LAYERS[kind]), facts, Limits()).starts("matrix_warp")).algorithm.portable


def test_each_pixel_has_its_own_scale(device, queue):
    problem = shape("1,64,4,8,16,1,1")
    x, w, bias = tensors(problem)
    scales = np.logspace(-15, 15, 32, dtype=np.float32).reshape(4, 8)
    x, bias = x * scales, 0 * bias
    y = run_plan(queue, problem, MatrixWarp.configure(problem, {}, device.facts).plan(), x, w, bias)
    assert error_of(y / scales, reference_for(problem, x, w, bias) / scales) < 1e-6


@pytest.mark.parametrize("channels", range(32, 1000, 96))
def test_every_warp_that_shares_a_sum_has_some_of_it(channels):
    algorithm = MatrixWarp.configure(shape(f"1,{channels},8,8,16,1,1"), {"sliced_k": 8, "unroll": 2}, HOPPER)
    own_k = 32 * algorithm.steps // algorithm.tiling.sliced_k
    assert own_k * (algorithm.tiling.sliced_k - 1) < channels <= own_k * algorithm.tiling.sliced_k


def test_halves_are_refused():
    with pytest.raises(NotApplicable, match="fp32 and tf32"):
        MatrixWarp.configure(shape("1,64,8,8,16,1,1,precision=fp16"), {}, HOPPER)
