"""The released `examples/pointwise`, the same in both releases, is still tuned and used with every epilogue."""

import numpy as np
import pytest

import autotune
from autotune import plugin
from autotune.algorithms import ALGORITHMS
from autotune.problems.precisions import BUDGETS
from tests.helpers import error_of, reference_for, shape, tensors
from tests.releases import FIRST
from tests.support.activations import ACTIVATIONS
from tests.support.incumbents import forget_incumbents

SHAPE = "2,12,9,7,16,1,1,stride=2"


@pytest.fixture(scope="module", autouse=True)
def loaded():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ALGORITHMS, "data", dict(ALGORITHMS))
        plugin.load(FIRST / "pointwise/pointwise.py")
        yield


@pytest.fixture(scope="module", params=[("fp32", "nchw"), ("fp16", "nhwc")], ids="-".join)
def tuned(request, tmp_path_factory):
    """A problem, and a database in which the plugin is its winner."""
    precision, layout = request.param
    db = tmp_path_factory.mktemp("plugin") / "tuned.db"
    (found,) = autotune.tune(SHAPE, algorithm="pointwise", trials=2, precision=precision, layout=layout, db=db)
    assert (found["algorithm"], found["source"]) == ("pointwise", "tuned")
    forget_incumbents(db)
    return shape(SHAPE, precision=precision, layout=layout), db


@pytest.mark.slow
@pytest.mark.parametrize("added", ["nothing", "bias", "bias and residual"])
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_the_released_plugin_computes_its_layer(activation, added, tuned):
    problem, db = tuned
    x, w, bias = tensors(problem)
    x, bias = 4 * x, bias if "bias" in added else None  # Some outputs then pass 6.
    expected, residual = reference_for(problem, x, w, bias), None
    if "residual" in added:
        residual = np.random.default_rng(1).standard_normal(problem.output_shape).astype(problem.dtype)
        expected += residual
    convolution = autotune.Conv2d(w, bias, stride=2, activation=activation, layout=problem.layout, db=db, exact=True)
    assert error_of(convolution(x, residual=residual), ACTIVATIONS[activation](expected)) < BUDGETS[problem.precision]
    assert convolution.selection(x.shape)["algorithm"] == "pointwise"
