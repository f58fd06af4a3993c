"""Activations and the residual input, through `conv2d` and `Conv2d`."""

import copy
import pickle

import numpy as np
import pytest
from pyopencl.array import to_device

import autotune
from autotune.common.errors import InputError
from tests.helpers import error_of, reference_for, shape, tensors
from tests.support.activations import ACTIVATIONS

PROBLEM = shape("2,5,6,8,4,3,3,pad=1")
X, W, BIAS = tensors(PROBLEM)
RESIDUAL = 3 * np.random.default_rng(1).standard_normal(PROBLEM.output_shape, np.float32)
SUMS = reference_for(PROBLEM, X, W, BIAS)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_the_residual_is_added_before_the_activation(activation):
    y = autotune.conv2d(X, W, BIAS, padding=1, activation=activation, residual=RESIDUAL)
    assert error_of(y, ACTIVATIONS[activation](SUMS + RESIDUAL)) < 1e-5


@pytest.mark.parametrize("activation", [name for name in ACTIVATIONS if isinstance(name, str)])
def test_the_reference_activations_are_pytorchs(activation):
    torch = pytest.importorskip("torch")
    x, functional = np.linspace(-8, 8, 101), torch.nn.functional
    options = {"approximate": "tanh"} if activation == "gelu_tanh" else {}
    expected = getattr(functional, activation.removesuffix("_tanh"))(torch.from_numpy(x), **options)
    assert np.allclose(ACTIVATIONS[activation](x), expected.numpy(), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "activation", ["relu", "leaky_relu", "silu", "gelu", "gelu_tanh", "hardswish", "sigmoid", "tanh"]
)
def test_activations_keep_a_nan_and_take_huge_values(activation):
    residual = RESIDUAL.copy()
    residual[0, 0, 0, :5] = np.nan, 1e30, -1e30, 200, -200
    y = autotune.conv2d(X, W, BIAS, padding=1, activation=activation, residual=residual)
    with np.errstate(invalid="ignore"):
        assert np.allclose(y, ACTIVATIONS[activation](SUMS + residual), rtol=1e-5, atol=1e-5, equal_nan=True)


def test_one_layer_serves_calls_with_and_without_a_residual(queue):
    conv = autotune.Conv2d(W, BIAS, padding=1, activation="silu")
    x, residuals = to_device(queue, X), to_device(queue, np.stack([RESIDUAL, -RESIDUAL]))
    out = to_device(queue, 0 * RESIDUAL)
    for residual, added in ((residuals[0], RESIDUAL), (None, 0), (residuals[1], -RESIDUAL)):
        expected = ACTIVATIONS["silu"](SUMS + added)
        assert error_of(conv(x, residual=residual).get(), expected) < 1e-5
        assert conv(x, out, residual=residual) is out
        assert error_of(out.get(), expected) < 1e-5


def test_the_input_can_be_its_own_residual(queue):
    problem = shape("1,4,6,6,4,3,3,pad=1")
    x, w, bias = tensors(problem)
    on_device = to_device(queue, x)
    y = autotune.conv2d(on_device, w, bias, padding=1, residual=on_device)
    assert error_of(y.get(), reference_for(problem, x, w, bias) + x) < 1e-5


def test_a_numpy_residual_may_have_strides_and_be_the_output():
    residual = np.asfortranarray(RESIDUAL)
    autotune.conv2d(X, W, BIAS, padding=1, residual=residual, out=residual)
    assert error_of(residual, SUMS + RESIDUAL) < 1e-5


def test_bad_residuals_are_refused(queue):
    conv = autotune.Conv2d(W, BIAS, padding=1)
    x, residual = to_device(queue, X), to_device(queue, RESIDUAL)
    for arguments, bad, message in (
        ((X,), RESIDUAL[:1], r"residual must have the shape \(2, 4, 6, 8\)"),
        ((X,), RESIDUAL.astype(np.float16), "residual is float16"),
        ((X,), 1.0, "residual must be a NumPy array"),
        ((X,), residual, "both be NumPy arrays or both be device arrays"),
        ((x,), RESIDUAL, "both be NumPy arrays or both be device arrays"),
        ((x,), residual[:1], "residual must have the shape"),
        ((x, residual), residual, "out overlaps residual"),
        ((None,), None, "x must be a NumPy array"),
    ):
        with pytest.raises(InputError, match=message):
            conv(*arguments, residual=bad)


@pytest.mark.parametrize(
    ("activation", "message"),
    [
        ("swish", "unknown activation 'swish'"),
        (("relu", 0.1), "unknown activation"),
        (("leaky_relu", "0.1"), "slope of leaky_relu must be a finite number"),
        (("leaky_relu", float("nan")), "slope of leaky_relu must be a finite number"),
        (("leaky_relu", 10**400), "slope of leaky_relu must be a finite number"),
    ],
)
def test_bad_activations_are_refused(activation, message):
    with pytest.raises(InputError, match=message):
        autotune.Conv2d(W, activation=activation)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda conv: pickle.loads(pickle.dumps(conv))])
def test_a_used_layer_can_be_copied_and_keeps_its_own_arguments(duplicate):
    padding = [1, 1]
    conv = autotune.Conv2d(W, BIAS, padding=padding, activation=("leaky_relu", -1.5))
    padding[0] = 0
    y = conv(X)
    assert error_of(y, ACTIVATIONS["leaky_relu", -1.5](SUMS)) < 1e-5
    assert np.array_equal(duplicate(conv)(X), y)
