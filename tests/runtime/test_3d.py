"""`conv3d` and `Conv3d`, from tuning to the call."""

import pickle

import numpy as np
import pytest

import autotune
from autotune.common.errors import InputError
from autotune.layers import read_layers
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.selection.recorded import attached_or_recorded
from tests.helpers import error_of, reference_for, shape, tensors

SHAPE = "n=2,c=3,k=8,d=5,h=4,w=6,kernel=3x2x3,stride=2x1x1,pad=1x0x1,layout=nhwc"
KEYWORDS = {"stride": (2, 1, 1), "padding": (1, 0, 1), "layout": "nhwc"}


@pytest.mark.slow
def test_recorded_tuned_and_run(tmp_path):
    x, w, bias = tensors(problem := shape(SHAPE))
    w[:, 1:] = 0  # Pruned weights run as dense ones.
    expected = reference_for(problem, x, w, bias)
    with autotune.record(tmp_path / "seen.yaml"):
        assert error_of(autotune.conv3d(x, w, bias, **KEYWORDS), expected) < 1e-5
    assert [layer.problem for layer in read_layers(tmp_path / "seen.yaml")] == [problem]

    (tuned,) = autotune.tune(tmp_path / "seen.yaml", trials=1)
    assert (tuned["shape"]["depth"], tuned["shape"]["kernel"]) == (5, [3, 2, 3])
    convolution = pickle.loads(pickle.dumps(autotune.Conv3d(w, bias, **KEYWORDS, activation="relu", exact=True)))
    residual = np.random.default_rng(1).standard_normal(expected.shape, np.float32)
    assert error_of(convolution(x, residual=residual), (expected + residual).clip(0)) < 1e-5
    assert convolution.selection(x.shape)["source"] == "tuned"


@pytest.mark.parametrize(("precision", "layout"), [("fp32", "nchw"), ("bf16", "nhwc")])
def test_the_bundled_resnet_gets_tensor_cores_on_an_h100(precision, layout, db):
    selector = Selector.open(attached_or_recorded("H100", db), Limits(), None)
    choices = [selector.select(one.problem) for one in read_layers("r3d_18", precision=precision, layout=layout)]
    assert {choice.algorithm.name for choice in choices} <= {"matrix_direct", "matrix_gemm"}
    assert {choice.source for choice in choices} == {"shipped" if precision == "fp32" else "nearest"}


def test_mistakes_are_named():
    x, w, _ = tensors(shape(SHAPE))
    with pytest.raises(InputError, match="w must have 5 dimension"):
        autotune.conv3d(x, w[:, :, 0])
    with pytest.raises(InputError, match="x must have 5 dimension"):
        autotune.conv3d(x[0], w)
    with pytest.raises(InputError, match="layout 'nc4hw4'"):
        autotune.Conv3d(w, layout="nc4hw4")
    with pytest.raises(InputError, match="check the layout"):
        autotune.conv3d(x, w, padding=1)
