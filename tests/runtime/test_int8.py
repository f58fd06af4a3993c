"""`conv2d` and `Conv2d` with a quantization."""

import pickle

import numpy as np
import onnxruntime
import pyopencl.array as cl_array
import pytest
from onnx import helper, numpy_helper

import autotune
from autotune import Quantization
from autotune.common.errors import InputError
from tests.helpers import json_of, shape
from tests.support.activations import ACTIVATIONS
from tests.support.quantized import assert_rounded, random_layer, unrounded

LAYER = "1,8,6,7,16,3,3,pad=1,precision=int8,layout=nhwc"
X, W, BIAS, _, Q = random_layer(shape(LAYER))


def qlinear_conv(x, w, bias, q, **attributes):
    scales = np.float32(q.input_scale), q.input_zero_point, w, q.weight_scale, np.zeros(len(w), np.int8)
    values = *scales, np.float32(q.output_scale), q.output_zero_point, bias
    constants = [numpy_helper.from_array(np.asarray(value), f"c{number}") for number, value in enumerate(values)]
    node = helper.make_node("QLinearConv", ["x", *(one.name for one in constants)], ["y"], **attributes)
    x_info, y_info = (helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), None) for n in "xy")
    graph = helper.make_graph([node], "layer", [x_info], [y_info], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_it_is_qlinearconv(dtype):
    """With powers of two for scales, many outputs are ties. Weights of 7 bits keep ONNX Runtime exact on AVX2."""
    problem = shape(f"2,4,7,6,6,3,3,pad=1,stride=2,groups=2,precision=int8,input_type={dtype},output_type={dtype}")
    x, w, bias, _, _ = random_layer(problem)
    x, w, zero = x // 32, w // 32, np.dtype(dtype).type(3)
    q = Quantization(0.5, zero, 2.0 ** -np.arange(6), 1, zero)
    y = autotune.conv2d(x, w, bias // 999, stride=2, padding=1, groups=2, quantization=q)
    np.testing.assert_array_equal(
        y, qlinear_conv(x, w, bias // 999, q, strides=[2, 2], pads=[1] * 4, group=2), strict=True
    )


@pytest.mark.parametrize(("output_type", "activation"), [("int8", "relu6"), ("float32", "silu")])
def test_a_residual_and_an_activation_on_device_arrays(output_type, activation, queue):
    problem = shape(f"{LAYER},output_type={output_type},residual=before")
    x, w, bias, residual, q = random_layer(problem)
    convolution = autotune.Conv2d(w, bias, padding=1, layout="nhwc", activation=activation, quantization=q)
    out = cl_array.empty(queue, residual.shape, residual.dtype)
    convolution(cl_array.to_device(queue, x), out, residual=cl_array.to_device(queue, residual))
    assert_rounded(out.get(), unrounded(problem, x, w, bias, residual, q, ACTIVATIONS[activation]))
    np.testing.assert_array_equal(convolution(x, residual=residual), out.get(), strict=True)
    assert convolution.selection(x.shape)["shape"]["output_type"] == output_type


def test_plain_zero_points_take_the_inputs_type():
    q = Quantization(0.5, 3, 0.001, 0.25, 5)
    convolution = autotune.Conv2d(W, None, padding=1, layout="nhwc", quantization=q)
    for dtype in ("uint8", "int8"):
        x, problem = X.view(dtype), shape(f"{LAYER},input_type={dtype},output_type={dtype}")
        assert convolution(x).dtype == dtype
        assert_rounded(convolution(x), unrounded(problem, x, W, None, None, q))


def test_a_pickle_names_only_public_classes():
    scales = np.array(Q.weight_scale)
    q = Quantization(Q.input_scale, Q.input_zero_point, scales, Q.output_scale, Q.output_zero_point)
    convolution = autotune.Conv2d(W, BIAS, padding=1, layout="nhwc", quantization=q)
    scales[:] = 1
    saved = pickle.dumps(convolution)
    assert b"autotune." not in saved
    assert_rounded(pickle.loads(saved)(X), unrounded(shape(LAYER), X, W, BIAS, None, Q))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quantization": None}, "or give the layer a quantization"),
        ({"quantization": (1, 0, 1, 1, 0)}, "must be an autotune.Quantization"),
        ({"w": W.astype(np.uint8)}, "w is uint8, and this layer takes int8"),
        ({"bias": BIAS.astype(np.int64)}, "bias is int64, and this layer takes int32"),
        ({"x": X.astype(np.float32)}, "takes uint8 or int8"),
        ({"x": X.view(np.int8)}, "the input is int8, so give it a zero point of that type"),
        ({"quantization": Quantization(1, -1, 1, 1)}, "the input is uint8"),
        ({"quantization": Quantization(1, 0, [1, 2], 1)}, "one for each of 16 filters"),
        ({"residual": np.zeros((1, 6, 7, 16), np.int8)}, "residual is int8"),
        ({"precision": "fp16"}, "does not take int8"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(InputError, match=message):
        autotune.conv2d(**{"x": X, "w": W, "bias": BIAS, "padding": 1, "layout": "nhwc", "quantization": Q} | changes)


@pytest.mark.parametrize(
    "values", [(0, 0, 1, 1), (1, 0.5, 1, 1), (1, 256, 1, 1), (1, 0, [np.nan], 1), (1, 0, 1, "1"), (1, 0, 1, None, 3)]
)
def test_bad_quantizations(values):
    with pytest.raises(InputError, match=r"scale|zero.point"):
        Quantization(*values)


@pytest.mark.parametrize("keys", ["transposed=true", "d=4,t=1", "layout=nc4hw4", "sparsity=0.5", "input_type=int16"])
def test_layers_that_int8_lacks_are_refused(keys):
    with pytest.raises(InputError, match="int8"):
        shape(f"1,8,6,7,16,3,3,precision=int8,{keys}")


@pytest.mark.slow
def test_a_tuned_layer_serves_the_library(db):
    json_of("run", "--shape", "1,8,6,7,16,3,3,pad=1,layout=nhwc", "--precision", "int8", "--trials", 3, "--db", db)
    convolution = autotune.Conv2d(W, BIAS, padding=1, layout="nhwc", quantization=Q, exact=True)
    assert_rounded(convolution(X), unrounded(shape(LAYER), X, W, BIAS, None, Q))
    assert convolution.selection(X.shape)["source"] == "tuned"
