"""An independent int8 convolution in NumPy's integers, and random layers for it."""

import numpy as np

from autotune import Quantization
from autotune.problems.epilogue import Residual
from autotune.problems.quantized import UNROUNDED
from tests.helpers import reference_for


def random_layer(problem, seed=0):
    """Its input, weights, bias, residual or None, and quantization. All bytes occur, and some outputs saturate."""
    rng = np.random.default_rng(seed)

    def numbers(dtype, shape=None):
        if dtype == "float32":
            return rng.standard_normal(shape, np.float32)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    x, w = numbers(problem.input_type, problem.input_shape), numbers("int8", problem.weights_shape)
    residual = numbers(problem.output_type, problem.output_shape) if problem.epilogue.residual else None
    size = int(8000 * problem.gemm_k**0.5)
    scales = 0.03, numbers(problem.input_type), rng.uniform(0.5, 2, len(w)) / (0.03 * size)
    if problem.output_type == "float32":
        quantization = Quantization(*scales, None)
    else:
        middle = np.dtype(problem.output_type).type(np.iinfo(problem.output_type).min + rng.integers(60, 160))
        quantization = Quantization(*scales, 0.017, middle, 0.005, numbers(problem.output_type))
    return x, w, rng.integers(-size, size, len(w), np.int32), residual, quantization


def unrounded(problem, x, w, bias, residual, q, activation=lambda x: x, rounded=UNROUNDED):
    """The outputs before their rounding. Float64 holds the sums exactly."""
    sums = reference_for(problem, x.astype(int) - int(q.input_zero_point), w, bias)
    scales = q.input_scale * q.weight_scale.astype(float)
    y = sums * (scales if problem.layout == "nhwc" else scales.reshape(-1, 1, 1))
    if rounded.scale:
        y = np.clip(np.rint(y / rounded.scale), rounded.low, rounded.high) * rounded.scale
    added = 0 if residual is None else residual.astype(float)
    if residual is not None and q.output_scale:
        added = (added - int(q.residual_zero_point)) * q.residual_scale
    y = activation(y) + added if problem.epilogue.residual == Residual.AFTER else activation(y + added)
    if not q.output_scale:
        return y
    limits = np.iinfo(problem.output_type)
    return np.clip(y / q.output_scale + int(q.output_zero_point), limits.min, limits.max)


def assert_rounded(y, expected):
    """Only at a tie may an integer be other than the nearest."""
    assert y.shape == expected.shape
    assert np.abs(y - expected).max() <= (1e-5 if y.dtype == np.float32 else 0.501)
