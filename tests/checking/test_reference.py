"""The reference kernel's launches are short enough for a GPU's watchdog."""

import dataclasses
import math

import pytest

from autotune.checking import convolution
from tests.helpers import GPU, error_of, reference_for, run_plan, shape, tensors


def test_no_launch_gives_a_compute_unit_too_much_work():
    problem, facts = shape("32,512,28,28,512,3,3,pad=1"), dataclasses.replace(GPU, compute_units=4)
    *sums, _ = convolution.ConvolutionReference(problem, facts).plan().launches
    outputs = [math.prod(launch.global_size) for launch in sums]
    assert sum(outputs) == problem.elements["output"]
    assert max(outputs) * problem.gemm_k <= facts.compute_units * convolution.LAUNCH_PRODUCTS


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nc4hw4"])
def test_many_launches_give_the_whole_output(layout, queue, device, monkeypatch):
    monkeypatch.setattr(convolution, "LAUNCH_PRODUCTS", 1)
    problem = shape("2,5,9,11,8,3,3", layout=layout)
    facts = dataclasses.replace(device.facts, profile="desktop", compute_units=3)
    plan = convolution.ConvolutionReference(problem, facts).plan()
    assert sum(launch.kernel == "reference" for launch in plan.launches) > 3
    given = tensors(problem)
    assert error_of(run_plan(queue, problem, plan, *given), reference_for(problem, *given)) < 1e-6
