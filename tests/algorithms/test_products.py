"""Every family on a product of two activations, whose weights are data of any range."""

import random

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from tests.helpers import run_plan, shape
from tests.support.configurations import random_configuration

SIZES = "matrices=3,rows=10,inner=13,columns=21"
FAMILIES = [name for name, family in ALGORITHMS.items() if not family.why_unsupported(shape(SIZES))]


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_no_row_or_column_disturbs_another(name, device, queue):
    if name.startswith("cpu") and device.facts.profile != "cpu":
        pytest.skip("it is for CPUs")
    problem = shape(SIZES, layout="nhwc" if "nhwc" in ALGORITHMS[name].layouts else "nchw")
    plan = random_configuration(name, problem, device.facts, random.Random(0)).plan()
    assert not plan.prepare

    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((3, 10, 13), np.float32), rng.standard_normal((3, 13, 21), np.float32)
    a[1], b[1], a[0, 9, 12], b[2, 0, 0], a[2, 3, 0] = np.nan, np.nan, np.nan, np.nan, np.inf
    a[0, 1], a[0, 2], b[0, :, 4] = 1e25 * a[0, 1], 1e-20 * a[0, 2], 1e10 * b[0, :, 4]
    order = (2, 0, 1) if problem.layout == "nhwc" else (0, 1, 2)
    y = run_plan(queue, problem, plan, b.transpose(order).copy(), a, np.zeros(30, np.float32))
    found = y.reshape(np.take((3, 10, 21), order)).transpose(np.argsort(order))
    with np.errstate(invalid="ignore"):
        exact, scale = a.astype(float) @ b, np.abs(a.astype(float)) @ np.abs(b)
        assert (np.isfinite(found) == np.isfinite(exact)).all()
        assert np.nanmax(np.abs(found - exact) / scale) < 1e-6
