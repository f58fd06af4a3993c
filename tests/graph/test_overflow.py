"""A float32 model that overflows in half says where."""

import warnings

import numpy as np
import pyopencl.array
import pytest
from onnx import TensorProto

import autotune
from autotune.runtime import overflow
from tests.support.models import Net

pytestmark = pytest.mark.slow

SMALL, LARGE = (np.full((1, 4, 2, 2), value, np.float32) for value in (0.01, 100))
MESSAGE = r"the step 'Conv1' \(Conv, Relu\) passes 65504.*precision=.bf16."


def model(ending=lambda net, y: y):
    """The second of its three layers multiplies by 1000."""
    net, same = Net(), np.eye(4, dtype=np.float32)[..., None, None]
    y = net.Conv(net.Relu(net.Conv(net.Conv(net.input(data=SMALL), same), 1000 * same)), same / 1000)
    return autotune.Model(net.model(ending(net, y)), "fp16")


@pytest.fixture(autouse=True)
def strict():
    with warnings.catch_warnings(action="error"):
        yield


@pytest.mark.parametrize("most_bytes", [1, 2**28])
def test_a_later_call_names_the_step_once(most_bytes, monkeypatch):
    monkeypatch.setattr(overflow, "MAX_BYTES", most_bytes)
    (fast := model())(SMALL)
    with pytest.warns(RuntimeWarning, match=MESSAGE):
        assert not np.isfinite(fast(LARGE)).any()
    fast(LARGE)


def test_device_arrays(queue):
    with pytest.warns(RuntimeWarning, match=MESSAGE):
        model()(pyopencl.array.to_device(queue, LARGE))


@pytest.mark.parametrize(
    "ending",
    [lambda net, y: net.Cast(y, to=TensorProto.UINT8), lambda net, y: net.TopK(y, [1], outputs=2)[1]],
    ids=["bytes", "on the host"],
)
def test_integers_do_not_hide_it(ending):
    model(ending)(SMALL)
    with pytest.warns(RuntimeWarning, match=MESSAGE):
        model(ending)(LARGE)


def test_ordinary_calls_and_nans_that_are_given_run_nothing_again(monkeypatch):
    monkeypatch.delattr(overflow.Tracing, "on_host")
    fast = model()
    assert [np.isfinite(fast(x)).all() for x in (SMALL, SMALL * np.nan, SMALL)] == [True, False, True]


def test_a_nan_that_float32_would_give_too_is_no_overflow():
    assert np.isnan(model(lambda net, y: net.Softmax(net.Sqrt(net.Neg(y))))(SMALL)).all()


def test_a_mask_that_is_finite_only_in_float32(device):
    if device.facts.profile == "desktop":
        pytest.skip("the mask joins the softmax's kernel there, and so never has to fit a half")

    def masked(value):
        return model(lambda net, y: net.Softmax(net.Where(net.Greater(y, 0.0), value, y)))(SMALL)

    assert np.isnan(masked(-np.inf)).all()
    with pytest.warns(RuntimeWarning, match=r"Where\) passes 65504"):
        masked(-1e9)
