"""On a device that emulates `fma`, our kernels do without it."""

import dataclasses

import pytest

from autotune.checking import reference_of
from autotune.problems.limits import Limits
from autotune.selection.fitting import fitter_for
from tests.helpers import error_of, reference_for, run_plan, shape, tensors

PROBLEM = shape("1,16,9,9,16,3,3,pad=1")


@pytest.mark.parametrize("name", ["reference", "fused"])
def test_a_kernel_is_right_with_mad(name, queue, device):
    facts = dataclasses.replace(device.facts, slow_fma=True)
    if name == "reference":
        plan = reference_of(PROBLEM, facts).plan()
    else:
        plan = next(fitter_for(PROBLEM, facts, Limits()).starts(name)).plan
    assert "#define fma mad\n" in plan.launches[0].program.preamble
    given = tensors(PROBLEM)
    assert error_of(run_plan(queue, PROBLEM, plan, *given), reference_for(PROBLEM, *given)) < 1e-5
