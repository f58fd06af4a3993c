"""bfloat16, from the readers to the call."""

import dataclasses

import ml_dtypes
import numpy as np
import pyopencl.array
import pytest

import autotune
from autotune.common.errors import InputError
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.selection.recorded import attached_or_recorded
from tests.helpers import error_of, reference_for, shape, tensors

SHAPE = "1,3,5,6,4,3,3,pad=1,precision=bf16"


@pytest.mark.slow
def test_tuned_stored_and_run(queue):
    problem = shape(SHAPE)
    x, w, bias = tensors(problem)
    x, w = x * ml_dtypes.bfloat16(1e20), w * ml_dtypes.bfloat16(1e-20)  # Neither fits a float16.
    (tuned,) = autotune.tune(SHAPE, trials=1)
    assert tuned["precision"] == "bf16"

    convolution = autotune.Conv2d(w, bias, padding=1, exact=True)
    for y in (convolution(x), convolution(pyopencl.array.to_device(queue, x)).get()):
        assert y.dtype == ml_dtypes.bfloat16
        assert error_of(y, reference_for(problem, x, w, bias)) < 8e-3


def test_a_transposed_layer():
    problem = shape("1,4,3,5,3,4,4,stride=2,transposed=true,precision=bf16")
    x, w, bias = tensors(problem)
    assert error_of(autotune.conv_transpose2d(x, w, bias, 2), reference_for(problem, x, w, bias)) < 8e-3


def test_it_borrows_the_shipped_winners_for_float16(db):
    selector = Selector.open(attached_or_recorded("H100", db), Limits(), None)
    halves = [problem for problem, _ in selector.shipped.tuned() if problem.precision == "fp16"]
    assert halves
    for problem in halves[:: len(halves) // 12]:
        half, bfloat = (selector.select(dataclasses.replace(problem, precision=name)) for name in ("fp16", "bf16"))
        assert "this layer in fp16" in bfloat.reason
        assert (bfloat.algorithm.name, bfloat.algorithm.config) == (half.algorithm.name, half.algorithm.config)


@pytest.mark.parametrize("text", ["--dt=bf16 ic3oc5ih8kh3", "MIOpenDriver convbfp16 -n 1"])
def test_other_tools_names_for_it(text):
    assert shape(text).precision == "bf16"


def test_the_two_16_bit_types_are_never_taken_for_each_other():
    x, w, _ = tensors(shape(SHAPE))
    with pytest.raises(InputError, match="x is float16 but the weights are bfloat16"):
        autotune.conv2d(x.astype(np.float16), w)
    with pytest.raises(InputError, match="fp16 does not take bfloat16"):
        autotune.conv2d(x, w, precision="fp16")
    with pytest.raises(InputError, match="bfloat16"):
        autotune.filter2d(x[0, 0], np.ones((3, 3)))
