"""A NaN, an infinity or a fill value reaches only the outputs whose window covers it."""

import random

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.image_filter import ImageFilter
from autotune.algorithms.transposed import configured
from autotune.algorithms.winograd.base import WinogradBase
from autotune.problems.phases import phases_of
from autotune.problems.precisions import BUDGETS
from tests.algorithms.test_contract import ROUNDS, TYPICAL
from tests.helpers import (
    CONVOLUTIONS,
    error_of,
    for_algorithm,
    random_algorithm,
    reference_for,
    run_plan,
    shape,
    tensors,
)
from tests.support.configurations import random_configuration

WINOGRADS = [name for name in CONVOLUTIONS if issubclass(ALGORITHMS[name], WinogradBase)]
#: With pairs of halves, an output whose window covers a larger fill value need not be finite.
LARGEST_KEPT = {"matrix_direct": 0, "matrix_gemm": 1e37, "matrix_warp": 1e37}


def missing_values(dtype):
    fills = [65504, -65504] if dtype == np.float16 else [1e15, 1e20, 9.97e36, -3.3e38]
    return [*fills, np.nan, np.inf, -np.inf]


def check_neighbours(algorithm, queue, *, dynamic_shape=False):
    """Puts each kind of missing value, and then all kinds, at a few places and over a corner of the last image."""
    problem, plan = algorithm.problem, algorithm.plan(dynamic_shape=dynamic_shape)
    print(problem, problem.precision, problem.layout, algorithm.config)
    x, w, bias = tensors(problem)
    rng, budget = np.random.default_rng(0), BUDGETS[problem.precision]
    missing = np.zeros(x.shape, bool)
    missing.flat[rng.choice(x.size, min(3, x.size))] = True
    np.moveaxis(missing, -1 if problem.layout == "nhwc" else 1, 1)[-1, -1, ..., :2, :3] = True
    covered = reference_for(problem, missing, np.ones(w.shape), None) > 0
    reached = reference_for(problem, missing, w != 0, None) > 0
    clean, values = reference_for(problem, x, w, bias), missing_values(x.dtype)
    for value in [*values, rng.choice(values, missing.sum())]:
        x[missing] = value
        y = run_plan(queue, problem, plan, x, w / w.dtype.type(64), bias / bias.dtype.type(64)).astype(np.float64) * 64
        errors = np.where(covered, 0, y - clean)
        assert np.linalg.norm(errors) < budget * np.linalg.norm(clean), value
        if not np.isfinite(value).any():
            assert not np.isfinite(y[reached]).any(), value
        elif np.isscalar(value) and abs(value) < LARGEST_KEPT.get(algorithm.name, np.inf) and reached.any():
            assert error_of(y, reference_for(problem, x, w, bias)) < budget, value


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_typical_layer(name, device, queue):
    problem = for_algorithm(name, shape(TYPICAL[name]))
    check_neighbours(random_configuration(name, problem, device.facts, random.Random(name)), queue)


@pytest.mark.parametrize("name", WINOGRADS)
@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_a_random_layer_in_winograd(name, seed, device, queue):
    algorithm = random_algorithm(name, device.facts, random.Random(f"{name} {seed}"))
    check_neighbours(algorithm, queue, dynamic_shape=seed % 3 == 2)


@pytest.mark.parametrize(
    ("name", "text", "fixed"),
    [
        ("winograd", "2,9,17,19,10,3,3,pad=1", {"tile_height": 7, "tile_width": 4, "reuse": 2, "exchange": True}),
        ("winograd", "1,5,19,20,6,5,7,pad=3,stride=2x3,padding_mode=circular", {}),
        ("fused", "2,9,13,12,20,3,3,pad=1,padding_mode=reflect,precision=bf16", {}),
        ("cpu_winograd", "2,19,13,12,21,3,3,pad=1,layout=nhwc,precision=fp16", {}),
        ("mobile_winograd", "2,6,13,12,7,3,3,pad=1,stride=2,padding_mode=replicate,layout=nc4hw4", {}),
        ("matrix_direct", "2,3,19,18,16,7,7,pad=3,stride=2,layout=nhwc,precision=fp16", {"split_k": 1}),
        ("matrix_direct", "2,24,9,12,10,3,3,pad=1,stride=2,padding_mode=reflect", {"split_k": 2, "unroll": 1}),
        ("matrix_direct", "1,8,14,9,72,4,5,stride=3x2,groups=2,precision=bf16", {}),
        ("matrix_skinny", "2,24,9,7,24,3,3,pad=1,groups=24,layout=nhwc,precision=fp16", {}),
        ("matrix_skinny", "2,16,9,11,32,3,3,stride=2,groups=4,layout=nhwc,precision=bf16", {}),
    ],
    ids=str,
)
def test_a_special_path(name, text, fixed, device, queue):
    check_neighbours(random_configuration(name, shape(text), device.facts, random.Random(text), **fixed), queue)


def test_a_transposed_layer(device, queue):
    problem = shape("2,9,8,9,5,4,4,pad=1,stride=2,transposed=true")
    forward = random_configuration("winograd", phases_of(problem)[0].forward, device.facts, random.Random(0))
    check_neighbours(configured(ALGORITHMS["winograd"], problem, forward.config, device.facts), queue)


@pytest.mark.parametrize("name", WINOGRADS)
def test_scaled_data_stay_in_winograd_and_nans_stay_nans(name, device, queue):
    """Scaling by a power of two changes no rounding, unless it makes a tile take the other way."""
    problem = for_algorithm(name, shape(TYPICAL[name]))
    plan = random_configuration(name, problem, device.facts, random.Random(name)).plan()
    x, w, bias = tensors(problem)
    y = run_plan(queue, problem, plan, x, w, 0 * bias)
    assert np.array_equal(run_plan(queue, problem, plan, x * 2**44, w, 0 * bias), y * 2**44)
    assert np.isnan(run_plan(queue, problem, plan, x * np.nan, w, bias)).all()


@pytest.mark.parametrize("profile", ["cpu", "desktop"])
@pytest.mark.parametrize(
    ("keys", "config"),
    [
        ("image_type=float32", {"aligned": True}),
        ("image_type=float16,separable=true", {}),
        ("image_type=float32,separable=true", {"unroll": False}),
    ],
    ids=str,
)
def test_an_image_filter_skips_its_zero_taps(keys, config, profile, device, queue):
    problem = shape(f"c=2,h=11,w=24,kernel=3x5,padding_mode=reflect,{keys}")
    plan = ImageFilter.configure(problem, config, device.facts.with_profile(profile)).plan()
    x, w, bias = tensors(problem)
    x, w.flat[1::3] = x.astype(problem.operands["input"].dtype), 0
    missing = np.random.default_rng(0).random(x.shape) < 0.03
    reached, clean = reference_for(problem, missing, w != 0, None) > 0, reference_for(problem, x, w, bias)
    x[missing] = np.nan
    y = run_plan(queue, problem, plan, x, w, bias)
    assert np.array_equal(np.isnan(y), reached)
    assert error_of(y[~reached], clean[~reached]) < 4 * np.finfo(y.dtype).eps


@pytest.mark.parametrize("data", ["noise", "sparse", "constant", "outliers"])
def test_huge_data_are_not_taken_for_fill_values_by_pairs_of_halves(data, device, queue):
    problem = shape("2,24,9,10,16,3,3,pad=1")
    plan = random_configuration("matrix_direct", problem, device.facts, random.Random(0), precise=False).plan()
    x, w, bias = tensors(problem)
    x = {
        "noise": np.where(np.abs(x) < 0.01, 1, 1e25 * x),
        "sparse": np.where(x > 2, 1e25 * x, 0),
        "constant": np.full_like(x, 1e25),
        "outliers": np.where(x > 3, 1e15, 1e12 * np.maximum(x - 1, 0)),
    }[data].astype(np.float32)
    assert error_of(run_plan(queue, problem, plan, x, w, bias), reference_for(problem, x, w, bias)) < 1e-6


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_fill_value_leaves_the_scale_of_its_tile(layout, seed, device, queue):
    problem = shape("2,24,9,10,16,3,3,pad=1", layout=layout)
    algorithm = random_configuration("matrix_direct", problem, device.facts, random.Random(seed), precise=False)
    check_neighbours(algorithm, queue)
