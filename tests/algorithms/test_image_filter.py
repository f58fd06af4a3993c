"""The kernel of `filter2d` in each type, and its check. The contract tests cover it in float32."""

import dataclasses

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.image_filter import ImageFilter
from autotune.algorithms.matrix.instructions import instructions_of
from autotune.checking import ReferenceChecker
from autotune.checking.image import ImageReference, white
from autotune.plans.outcome import Failure
from autotune.problems.precisions import largest_integer
from tests.helpers import CONVOLUTIONS, reference_for, run_plan, shape

CASES = {
    "bytes": ("c=3,h=19,w=37,kernel=5x4,image_type=uint8,padding_mode=reflect", {"vector": 16, "work_vectors": 2}),
    "aligned": ("c=3,h=19,w=40,kernel=7,image_type=uint8,padding_mode=reflect,separable=true", {"aligned": True}),
    "words": ("n=2,h=9,w=48,kernel=3,image_type=uint16,padding_mode=circular", {"vector": 8, "aligned": True}),
    "halves": ("c=2,h=9,w=22,kernel=2x3,image_type=float16,padding_mode=replicate", {"aligned": True}),
    "to-halves": ("h=9,w=21,kernel=3,image_type=uint8,output_type=float16", {"vector": 2}),
    "rolled": ("c=4,h=3,w=2,kernel=9x11,image_type=float16,output_type=uint16,padding_mode=reflect", {"unroll": False}),
    "scalar": ("h=1,w=9,kernel=3x5,image_type=float32,output_type=uint8,padding_mode=reflect", {"vector": 1}),
    "packed": (
        "n=2,c=3,h=19,w=32,kernel=7,image_type=uint8,padding_mode=reflect,separable=true",
        {"vector": 16, "aligned": True, "rows_ahead": 1, "prefetch_rows": 4},
    ),
    "packed-zeros": ("h=21,w=56,kernel=4x3,image_type=uint8", {"vector": 8, "aligned": True, "rows_ahead": 4}),
    "packed-pairs": (
        "c=2,h=11,w=26,kernel=3x5,image_type=uint8,padding_mode=circular",
        {"work_vectors": 2, "aligned": True, "rows_ahead": 3},
    ),
    "packed-short": (
        "h=2,w=32,kernel=7x3,image_type=uint8,padding_mode=reflect",
        {"aligned": True, "rows_ahead": 2, "prefetch_rows": 8},
    ),
}


def plan_of(problem, facts, **config):
    return ImageFilter.configure(problem, {"work_height": 8, "items": 16} | config, facts).plan()


def checked(problem, plan, device, context):
    with device.runner(context) as runner:
        checker = ReferenceChecker(runner, problem, device.facts)
        checker.load("plan", plan)
        checker.run_poisoned("plan")
        return checker.check("plan")


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("profile", ["cpu", "desktop"])
@pytest.mark.parametrize("case", CASES)
def test_each_type_is_the_rounded_float64_result_and_passes_its_check(case, profile, device, context, queue):
    problem, rng = shape(CASES[case][0]), np.random.default_rng(0)
    facts, config = device.facts.with_profile(profile), CASES[case][1]
    ptx = "rows_ahead" in config and profile == "desktop" and bool(instructions_of(facts))
    plan, largest = plan_of(problem, facts, ptx=ptx, **config), largest_integer(problem.operands["output"].dtype)
    x = (rng.random(problem.input_shape) * white(problem, "input")).astype(problem.operands["input"].dtype)
    w, bias = (rng.standard_normal(size).astype(np.float32) for size in (problem.weights_shape, 1))
    w *= white(problem, "output") / white(problem, "input")
    bias -= np.median(reference_for(problem, x, w, bias)) - largest / 2
    expected, y = reference_for(problem, x, w, bias), run_plan(queue, problem, plan, x, w, bias)
    noise = 1e-6 * np.abs(expected).max()
    if largest:
        assert (y.min(), y.max()) == (0, largest), "the data must saturate at both ends"
        assert np.abs(y - expected.clip(0, largest)).max() <= 0.5 + noise
        y = run_plan(queue, problem, plan, x, w, bias, clamp=(10, 200))
        assert np.abs(y - expected.clip(10, 200)).max() <= 0.5 + noise
    else:
        np.testing.assert_allclose(y, expected, 2**-11, noise)
    assert checked(problem, plan, device, context) < 1e-6


@pytest.mark.parametrize("fault", [("values + 0x1p23f", "floor(values) + 0x1p23f"), ("? -at :", "? -at - 1 :")])
def test_the_check_notices_truncation_and_a_wrong_border(fault, device, context):
    problem = shape("h=20,w=24,kernel=3,image_type=uint8,padding_mode=reflect")
    plan = plan_of(problem, device.facts)
    (launch,) = plan.launches
    program = dataclasses.replace(launch.program, source=launch.program.source.replace(*fault))
    faulty = dataclasses.replace(plan, launches=(dataclasses.replace(launch, program=program),))
    with pytest.raises(Failure, match="over the budget"):
        checked(problem, faulty, device, context)


@pytest.mark.parametrize("keys", ["image_type=uint8", "image_type=float16,output_type=uint16,separable=true"])
def test_few_of_the_checks_outputs_saturate(keys):
    problem = shape(f"h=40,w=40,kernel=5,padding_mode=reflect,{keys}")
    x, w, bias = (noise.at(np.arange(noise.count)) for noise in ImageReference(problem, None).noise.values())
    y = reference_for(problem, x.reshape(problem.input_shape), w.reshape(problem.weights_shape), bias)
    assert 0 < np.mean((y < 0) | (y > white(problem, "output"))) < 0.1


def test_no_other_algorithm_is_given_an_image_filter():
    problem = shape("c=3,h=9,w=9,kernel=3,image_type=float32")
    assert all("filter2d" in ALGORITHMS[name].why_unsupported(problem) for name in CONVOLUTIONS)
