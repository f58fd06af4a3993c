"""bfloat16 in every family. AUTOTUNE_TEST_ROUNDS multiplies the cases."""

import random

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.direct import Direct
from autotune.problems.epilogue import Activation, Epilogue, Residual
from autotune.problems.precisions import BUDGETS
from tests.algorithms.test_contract import ROUNDS, TYPICAL, check
from tests.algorithms.test_matrix import instruction  # noqa: F401
from tests.helpers import CONVOLUTIONS, for_algorithm, run_plan, shape, verify, with_epilogue
from tests.support.configurations import random_configuration

pytestmark = pytest.mark.slow

PORTABLE = [name for name in CONVOLUTIONS if not name.startswith("matrix")]


@pytest.mark.parametrize("name", PORTABLE)
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_each_family(name, seed, device, queue):
    layouts = ALGORITHMS[name].layouts
    layout = layouts[(PORTABLE.index(name) + seed) % len(layouts)]
    problem = for_algorithm(name, shape(TYPICAL[name], precision="bf16", layout=layout))
    check(random_configuration(name, problem, device.facts, random.Random(f"{name} {seed}")), device, queue)


def test_images_hold_floats(device, queue):
    problem, images = shape("1,5,4,6,3,3,3,precision=bf16"), {"image_input": True, "image_weights": True}
    check(random_configuration("mobile_direct", problem, device.facts, random.Random(0), **images), device, queue)


@pytest.mark.parametrize(
    ("name", "text", "split_k", "epilogue"),
    [
        ("matrix_direct", "2,16,9,10,24,3,3,pad=1,layout=nhwc", 1, Epilogue(Activation.CLAMP, Residual.BEFORE)),
        ("matrix_gemm", "2,19,6,8,21,1,1", 1, Epilogue(Activation.SILU, Residual.AFTER)),
        ("matrix_gemm", "1,40,5,7,16,3,3,stride=2", 2, None),
        ("matrix_winograd", "1,16,9,10,24,3,3,pad=1", None, None),
    ],
    ids=["copied", "pointwise", "split-k", "winograd"],
)
def test_tensor_cores(name, text, split_k, epilogue, instruction, device, context, queue):  # noqa: F811
    problem, fixed = shape(text, precision="bf16"), {"split_k": split_k} if split_k else {}
    algorithm = random_configuration(name, problem, device.facts, random.Random(text), instruction=instruction, **fixed)
    check(algorithm, device, queue)
    if epilogue:
        variant = with_epilogue(algorithm, epilogue)
        assert verify(variant.problem, variant.plan(), device, context) < BUDGETS["bf16"]


def test_sums_are_rounded_to_nearest_even_over_the_whole_range_of_floats(device, queue):
    """Each output is the sum of two channels: ties in both directions, a value past float16, overflow and NaN."""
    pairs = [(1, 2**-8), (1 + 2**-7, 2**-8), (1, 1.5 * 2**-8), (-3e30, 1e28), (3.38e38, 1e36), (np.nan, 1)]
    problem = shape(f"1,2,1,{len(pairs)},1,1,1,precision=bf16")
    x = np.array(pairs).T.reshape(problem.input_shape).astype("bfloat16", order="C")
    w, bias = np.ones(problem.weights_shape, "bfloat16"), np.zeros(1, "bfloat16")
    y = run_plan(queue, problem, Direct.configure(problem, {}, device.facts).plan(), x, w, bias)
    expected = x.astype(np.float32).sum(axis=1, keepdims=True).astype("bfloat16")
    np.testing.assert_array_equal(y.astype(np.float32), expected.astype(np.float32))
