"""3-D convolution in each family's loader. AUTOTUNE_TEST_ROUNDS adds random layers."""

import dataclasses
import random
from contextlib import suppress

import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.direct import Direct
from autotune.checking.patterns import patterns_for
from autotune.common.errors import InputError
from autotune.layers import problem_from
from autotune.problems.convolution import PADDING_MODES
from autotune.problems.precisions import FLOAT_PRECISIONS
from tests.algorithms.test_contract import ROUNDS, check
from tests.algorithms.test_matrix import instruction  # noqa: F401
from tests.helpers import error_of, reference_for, shape, tensors, verify
from tests.support.configurations import NoConfiguration, random_configuration

pytestmark = pytest.mark.slow

NAMES = ["direct", "gemm", "split", "depthwise", "cpu_gemm", "cpu_depthwise", "matrix_gemm", "matrix_direct"]
NAMES += ["matrix_warp"]
#: No two axes are alike, and no two sides.
UNEVEN = "n=2,d=5,h=6,w=8,kernel=2x3x4,stride=2x1x1,dilation=2x1x1,pad=2x0x1x1x2x2"
CUBE = "n=2,d=4,h=5,w=6,kernel=3,pad=1"
TEMPORAL = "n=2,d=5,h=2,w=6,kernel=3x1x1,pad=1x0x0"


@pytest.mark.parametrize(
    ("name", "text", "fixed"),
    [
        ("direct", f"{UNEVEN},c=5,k=6", {"unroll": 4}),
        ("direct", f"{CUBE},c=6,k=4,groups=2,layout=nhwc,padding_mode=reflect", {}),
        ("gemm", f"{UNEVEN},c=5,k=9,layout=nhwc", {}),
        ("gemm", f"{TEMPORAL},c=16,k=9,padding_mode=circular", {"unroll": 8}),
        ("split", f"{CUBE},c=16,k=9,precision=fp16", {"split_k": 2}),
        ("depthwise", f"{UNEVEN},c=4,k=4,groups=2", {}),
        ("depthwise", f"{CUBE},c=5,k=5,groups=5,layout=nhwc,padding_mode=replicate", {}),
        ("cpu_gemm", f"{UNEVEN},c=5,k=9", {}),
        ("cpu_gemm", f"{TEMPORAL},c=8,k=9,layout=nhwc", {}),
        ("cpu_depthwise", f"{UNEVEN},c=9,k=9,groups=9,layout=nhwc,precision=bf16", {}),
        ("matrix_warp", f"{UNEVEN},c=8,k=10,layout=nhwc", {}),
        ("matrix_warp", f"{TEMPORAL},c=24,k=10", {"vector": 4}),
    ],
    ids=lambda value: value if value in NAMES else "",
)
def test_kernels_with_no_choice_of_instruction(name, text, fixed, device, queue):
    algorithm = random_configuration(name, shape(text), device.facts, random.Random(text), **fixed)
    check(algorithm, device, queue, dynamic_shape="reflect" in text)


@pytest.mark.parametrize(
    ("name", "text", "split_k"),
    [
        ("matrix_direct", f"{CUBE},c=16,k=24,layout=nhwc,precision=fp16", 1),
        ("matrix_direct", f"{UNEVEN},c=3,k=10,precision=tf32,padding_mode=reflect", 1),
        ("matrix_gemm", f"{TEMPORAL},c=24,k=10,precision=bf16", 1),
        ("matrix_gemm", f"{UNEVEN},c=8,k=10,layout=nhwc", 2),
    ],
    ids=["copied", "patch", "temporal", "split-k"],
)
def test_tensor_cores(name, text, split_k, instruction, device, queue):  # noqa: F811
    fixed = {"instruction": instruction, "split_k": split_k}
    check(random_configuration(name, shape(text), device.facts, random.Random(text), **fixed), device, queue)


def random_layer(name, rng):
    while True:
        groups = rng.choice([2, 9] if "depthwise" in name else [1, 1, 2])
        each = [1] if name == "cpu_depthwise" else [1, 3, 8, 16]
        fields = {key: rng.randint(1, 8) for key in ("depth", "height", "width")} | {"batch": rng.randint(1, 2)}
        fields |= {key: groups * rng.choice(each) for key in ("in_channels", "out_channels")} | {"groups": groups}
        fields |= {key: rng.choices([1, 1, 1, 2], k=3) for key in ("stride", "dilation")}
        fields |= {"kernel": rng.choices([1, 2, 3, 3], k=3), "padding": rng.choice([0, rng.choices(range(3), k=6)])}
        fields |= {
            "padding_mode": rng.choice(["zeros", *PADDING_MODES]),
            "precision": rng.choice(list(FLOAT_PRECISIONS)),
        }
        with suppress(InputError):
            problem = problem_from(fields, layout=rng.choice(["nchw", "nhwc"]))
            if not ALGORITHMS[name].why_unsupported(problem) and problem.elements["output"] >= 32:
                return problem


@pytest.mark.parametrize("seed", range(2 * ROUNDS))
def test_random_layer(seed, device, queue):
    rng, name = random.Random(seed), NAMES[-1 - seed % len(NAMES)]
    for _ in range(20):
        with suppress(NoConfiguration):
            algorithm = random_configuration(name, random_layer(name, rng), device.facts, rng, walks=3)
            return check(algorithm, device, queue, dynamic_shape=rng.random() < 0.3)
    pytest.fail(f"{name} has no configuration for any of these layers")


def test_the_check_has_structured_data_and_notices_another_depth_axis(device, context):
    problem = shape(f"{CUBE},c=3,k=4,activation=silu,residual=before")
    assert len(patterns_for(problem)) == 4
    shifted = dataclasses.replace(problem, axes=(dataclasses.replace(problem.z, before=2, after=0), *problem.axes[1:]))
    for planned, passes in ((problem, True), (shifted, False)):
        plan = Direct.configure(planned, {}, device.facts).plan()
        assert (verify(problem, plan, device, context) < 1e-5) == passes


def test_the_tests_own_reference_is_pytorchs():
    torch = pytest.importorskip("torch")
    given = tensors(
        problem := shape("n=2,c=4,k=6,d=7,h=6,w=8,kernel=2x3x4,stride=2x1x3,dilation=3x2x1,pad=2x0x1,groups=2")
    )
    operands = (torch.from_numpy(array).double() for array in given)
    expected = torch.conv3d(*operands, (2, 1, 3), (2, 0, 1), (3, 2, 1), 2).numpy()
    assert error_of(reference_for(problem, *given), expected) < 1e-14


def test_no_other_family_is_given_such_a_layer():
    problem = shape(f"{CUBE},c=4,k=4,groups=4,layout=nhwc")
    assert {name for name, family in ALGORITHMS.items() if not family.why_unsupported(problem)} == set(NAMES)
