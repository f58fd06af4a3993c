"""`depthwise` with whole planes in local memory."""

import dataclasses
import random

import pytest

from autotune.algorithms import NotApplicable
from autotune.algorithms.stencil import Depthwise
from autotune.checking import ReferenceChecker
from autotune.problems.precisions import BUDGETS
from autotune.runners.opencl.runner import LocalRunner
from tests.algorithms.test_contract import ROUNDS, check
from tests.helpers import GPU, shape
from tests.support.configurations import random_configuration

LAYERS = {
    "odd planes": "3,40,7,7,40,3,3,pad=1,groups=40",
    "an odd number of odd planes": "3,13,7,5,13,5,5,pad=2,groups=13",
    "a stride": "2,20,14,14,20,3,3,pad=1,stride=2,groups=20",
    "halves": "2,10,12,8,10,3,3,pad=1,groups=10,precision=fp16",
    "bfloat16 with a multiplier": "2,6,9,6,18,3,3,pad=2,dilation=2,groups=6,precision=bf16",
    "groups of 4": "2,20,6,10,20,3,3,pad=1,groups=5",
    "reflection": "2,12,8,8,12,5,5,pad=2,groups=12,padding_mode=reflect",
    "1-D": "3,16,1,50,16,1,7,pad=0x3,groups=16",
}


def staged(problem, facts, seed):
    algorithm = random_configuration("depthwise", problem, GPU, random.Random(seed), stage=True)
    return dataclasses.replace(algorithm, facts=facts)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("seed", range(2 * ROUNDS))
def test_each_kind_of_layer(kind, seed, device, queue):
    check(staged(shape(LAYERS[kind]), device.facts, f"{kind} {seed}"), device, queue)


def test_a_residual_and_an_activation_are_applied_as_the_outputs_leave(device, context):
    problem = shape(LAYERS["odd planes"] + ",activation=silu,residual=before")
    checker = ReferenceChecker(LocalRunner(context, device.opencl), problem, device.facts)
    checker.load("plan", staged(problem, device.facts, 0).plan())
    checker.run_poisoned("plan")
    assert checker.check("plan") < BUDGETS["fp32"]


def test_a_program_for_dynamic_shapes_serves_images_of_any_size():
    small, large = (shape(f"2,8,{side},{side},8,3,3,pad=1,groups=8") for side in (7, 200))
    plans = (
        Depthwise.configure(small, {"stage": True, "vector": 1}, GPU).plan(dynamic_shape=True),
        Depthwise.configure(large, {"vector": 1}, GPU).plan(dynamic_shape=True),
    )
    assert plans[0].programs == plans[1].programs


@pytest.mark.parametrize("text", ["2,8,7,7,8,3,3,groups=8,layout=nhwc", "2,8,200,200,8,3,3,groups=8"])
def test_scattered_or_large_planes_are_refused(text):
    with pytest.raises(NotApplicable, match=r"lie together|registers"):
        Depthwise.configure(shape(text), {"stage": True, "vector": 1}, GPU)
