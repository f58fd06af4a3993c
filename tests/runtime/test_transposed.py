"""`conv_transpose2d` and `ConvTranspose2d`, from tuning to the call."""

import pickle

import numpy as np
import pytest
from pyopencl.array import to_device

import autotune
from autotune.common.errors import InputError
from autotune.layers import read_layers
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.selection.recorded import attached_or_recorded
from tests.helpers import error_of, reference_for, shape, tensors
from tests.support.commands import cli

SHAPE = "1,6,5,4,4,3,2,stride=2,pad=1x0,output_padding=1x0,groups=2,transposed=true"
ARGUMENTS = 2, (1, 0), (1, 0), 2


@pytest.mark.slow
def test_tuned_stored_reported_and_run(tmp_path, queue):
    problem = shape(SHAPE)
    x, w, bias = tensors(problem)
    with autotune.record(tmp_path / "seen.yaml"):
        y = autotune.conv_transpose2d(x, w, bias, *ARGUMENTS)
    assert error_of(y, reference_for(problem, x, w, bias)) < 1e-5
    assert [layer.problem for layer in read_layers(tmp_path / "seen.yaml")] == [problem]

    (tuned,) = autotune.tune(tmp_path / "seen.yaml", trials=2)
    assert (tuned["source"], tuned["shape"]["transposed"], tuned["shape"]["output_padding"]) == ("tuned", True, [1, 0])
    up = pickle.loads(pickle.dumps(autotune.ConvTranspose2d(w, bias, *ARGUMENTS, activation="relu", exact=True)))
    assert up.selection(x.shape)["config"] == tuned["config"] == autotune.best(SHAPE, exact=True)["config"]
    on_device = up(to_device(queue, x), residual=to_device(queue, y))
    assert error_of(on_device.get(), np.maximum(2 * reference_for(problem, x, w, bias), 0)) < 1e-5

    pytest.importorskip("plotly", reason="the report extra is not installed")
    assert cli("report", "--out", tmp_path / "report.html")[0] == 0
    assert "transposed" in (tmp_path / "report.html").read_text()


def test_it_borrows_the_shipped_winner_of_its_forward_convolution(db):
    selector = Selector.open(attached_or_recorded("H100", db), Limits(), None)
    forward = selector.select(shape("1,256,56,56,64,1,1"))
    choice = selector.select(shape("1,256,56,56,16,2,2,stride=2,transposed=true"))
    assert (forward.source, choice.source) == ("shipped", "nearest")
    assert choice.algorithm.config == forward.algorithm.config


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": 4}, r"groups \(4\) must divide the 6 channels of w"),
        ({"bias": np.zeros(6, np.float32)}, "one value for each of 4 filters"),
        ({"x": np.zeros((1, 4, 5, 4), np.float32)}, "x has 4 channels"),
        ({"output_padding": 2}, "must be less than the stride"),
        ({"output_padding": None}, "output_padding takes a number"),
        ({"padding": 9}, "crops all"),
    ],
)
def test_mistakes_are_named(changes, message):
    x, w, bias = tensors(shape(SHAPE))
    with pytest.raises(InputError, match=message):
        autotune.conv_transpose2d(**{"x": x, "w": w, "bias": bias, "stride": 2, "groups": 2} | changes)
