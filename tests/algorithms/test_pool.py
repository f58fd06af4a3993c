"""Max pooling in a tensor-core kernel's store, and as a launch after the families that take none."""

import dataclasses

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.checking.slices import in_wider_tensors
from autotune.problems.pool import Pool
from tests.helpers import error_of, reference_for, run_plan, shape, tensors, verify
from tests.support.compilers import HOPPER, scratch_bytes

STEM, STAGE = "2,3,45,38,16,7,7,pad=3,stride=2", "2,16,13,22,72,3,3,pad=1"
STAGE_OF_BYTES = "2,32,13,22,80,3,3,pad=1"
INT8, SIGNED = {"precision": "int8"}, {"precision": "int8", "output_type": "int8"}
pytestmark = pytest.mark.slow


def layer(name, text, pool, facts, config, **changes):
    problem = shape(text, layout="nhwc", precision=changes.pop("precision", "fp16"))
    problem = dataclasses.replace(problem, pool=pool, **changes)
    if "wgmma" in facts.features and name.startswith("matrix"):
        config = config | {"instruction": 2}
    return ALGORITHMS[name].configure(problem, config, facts)


@pytest.mark.parametrize(
    ("name", "text", "pool", "config", "changes", "is_fused"),
    [
        ("matrix_direct", STEM, Pool(3, 1), {"mma_n": 192}, {"gains": ("bias",)}, True),
        ("matrix_direct", STAGE, Pool(2, 0), {"mma_n": 96, "repeats_m": 2}, {"tensor_channels": (32, 88)}, True),
        ("matrix_direct", STAGE, Pool(3, 0), {"mma_n": 128, "warpgroups_n": 2}, {"precision": "bf16"}, True),
        ("matrix_direct", STAGE, Pool(3, 1), {"mma_n": 16}, {}, False),
        ("matrix_gemm", STAGE, Pool(3, 1), {}, {"tensor_channels": (32, 88)}, False),
        ("direct", STEM, Pool(2, 0), {}, {"tensor_channels": (0, 32)}, False),
        ("matrix_direct", STEM, Pool(3, 1), {"mma_n": 192}, INT8, True),
        ("matrix_direct", STAGE_OF_BYTES, Pool(2, 0), {"mma_n": 96}, SIGNED | {"tensor_channels": (48, 96)}, True),
        ("matrix_gemm", STAGE_OF_BYTES, Pool(3, 1), {}, SIGNED, False),
        ("gemm", STAGE_OF_BYTES, Pool(3, 0), {}, INT8, False),
    ],
)
def test_it_passes_the_check(name, text, pool, config, changes, is_fused, device, context):
    algorithm = layer(name, text, pool, device.facts, config, **changes)
    problem, plan = algorithm.problem, algorithm.plan()
    assert (plan.launches[-1].kernel != "max_pool") == is_fused
    whole = dataclasses.replace(problem, tensor_channels=(0, 0))
    assert verify(whole, in_wider_tensors(plan, problem, device.facts), device, context) <= problem.number_type.budget


@pytest.mark.parametrize("dynamic_shape", [False, True])
def test_a_nan_reaches_only_the_windows_that_cover_it(dynamic_shape, device, queue):
    algorithm = layer("matrix_direct", STEM, Pool(3, 1), device.facts, {"mma_n": 192})
    problem = algorithm.problem
    x, w, bias = tensors(problem.whole)
    x[0, 10, 14, 1] = x[1, 30, 2, 0] = np.nan
    padded = np.pad(reference_for(problem.whole, x, w, bias), [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    expected = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2].max((4, 5))
    y = run_plan(queue, problem, algorithm.plan(dynamic_shape=dynamic_shape), x, w, bias)
    assert np.array_equal(np.isnan(y), np.isnan(expected))
    assert error_of(np.nan_to_num(y), np.nan_to_num(expected)) < 1e-3


def test_the_check_notices_another_window(device, context):
    right, wrong = (layer("direct", "1,4,8,8,8,3,3,pad=1", one, device.facts, {}) for one in (Pool(3, 1), Pool(2, 0)))
    assert verify(right.problem, wrong.plan(), device, context) > 1


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_stem_does_not_spill_on_hopper(precision):
    config = {"mma_n": 256, "warpgroups_n": 2, "unroll": 1}
    algorithm = layer(
        "matrix_direct", "32,3,224,224,64,7,7,pad=3,stride=2", Pool(3, 1), HOPPER, config, precision=precision
    )
    (launch,) = algorithm.plan().launches
    assert scratch_bytes("sm_90a", launch.program) == 0
