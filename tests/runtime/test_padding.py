"""A `padding_mode`, from a layers file to the call."""

import numpy as np
import pytest

import autotune
from autotune.common.errors import InputError
from autotune.layers import read_layers
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.selection.recorded import attached_or_recorded
from tests.helpers import error_of, reference_for, shape, tensors

SHAPE = "1,3,5,6,4,3,3,pad=2x1,padding_mode=circular"


@pytest.mark.slow
def test_tuned_stored_and_run(tmp_path):
    problem = shape(SHAPE)
    x, w, bias = tensors(problem)
    with autotune.record(tmp_path / "seen.yaml"):
        y = autotune.conv2d(x, w, bias, padding=(2, 1), padding_mode="circular")
    assert error_of(y, reference_for(problem, x, w, bias)) < 1e-5
    assert [layer.problem for layer in read_layers(tmp_path / "seen.yaml")] == [problem]

    (tuned,) = autotune.tune(tmp_path / "seen.yaml", trials=1)
    assert tuned["shape"]["padding_mode"] == "circular"
    y = autotune.Conv2d(w, bias, padding=(2, 1), padding_mode="circular", exact=True)(x)
    assert error_of(y, reference_for(problem, x, w, bias)) < 1e-5
    assert autotune.best(SHAPE.replace("circular", "zeros"))["source"] == "nearest"


def test_it_borrows_the_shipped_winner_for_zeros(db):
    selector = Selector.open(attached_or_recorded("H100", db), Limits(), None)
    zeros, reflect = (
        selector.select(shape(f"1,64,56,56,64,3,3,pad=1,padding_mode={mode}")) for mode in ("zeros", "reflect")
    )
    assert (zeros.source, reflect.source) == ("shipped", "nearest")
    assert reflect.algorithm.config == zeros.algorithm.config


def test_a_mode_is_part_of_the_id_only_where_it_matters():
    assert shape("1,64,56,56,64,3,3,pad=1,padding_mode=zeros").id == "ab8c397b8454ae6bafe3f428a699a086"
    assert shape("1,64,56,56,64,3,3,pad=1,padding_mode=Reflect").id != "ab8c397b8454ae6bafe3f428a699a086"
    assert shape("1,4,5,5,4,1,1,padding_mode=reflect") == shape("1,4,5,5,4,1,1")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("pad=1,padding_mode=mirror", "padding_mode 'mirror'"),
        ("pad=1x4,padding_mode=reflect", "must be less than the input's size"),
        ("pad=0x0x6x0,padding_mode=circular", "must be at most the input's size"),
        ("pad=1,padding_mode=reflect,transposed=true", "leave padding_mode out"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        shape(f"1,2,5,4,2,3,3,{keys}")


def test_an_unknown_mode_is_refused_before_the_first_call():
    with pytest.raises(InputError, match="padding_mode"):
        autotune.Conv2d(np.ones((1, 1, 3, 3), np.float32), padding_mode="edge")
