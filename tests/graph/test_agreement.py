"""Models on which ONNX's shape inference, its reference evaluator or its checker differ from ONNX Runtime."""

import os

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import autotune
from autotune.common.errors import InputError
from autotune.graph.onnx import OnnxModel
from autotune.layers import onnx_runtime, read_layers
from tests.helpers import error_of
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime, residual_network


def computed(model, inputs):
    graph = OnnxModel(model).graph({name: x.shape for name, x in inputs.items()}, "nchw", None)
    return run_graph(graph, inputs)


def assert_agrees(model, inputs, limit=1e-6):
    for found, expected in zip(computed(model, inputs), in_onnx_runtime(model, inputs), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, limit, limit)


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name=nodes[-1].output[0])])


@pytest.mark.parametrize("opset", [10, 11, 19])
def test_20_pixels_resized_by_0_7_are_14(opset, tmp_path):
    net = Net(opset)
    y = net.Resize(
        net.input(1, 2, 20, 20), *[np.float32([])] * (opset > 10), np.float32([1, 1, 0.7, 0.7]), mode="linear"
    )
    assert computed(net.model(), net.data)[0].shape == (1, 2, 14, 14)
    assert_agrees(net.model(), net.data, 1e-5)
    net.conv(y, 2, 2)
    onnx.save(onnx.shape_inference.infer_shapes(net.model()), tmp_path / "net.onnx")  # It may declare 13.
    assert read_layers(tmp_path / "net.onnx")[0].problem.input_shape == (1, 2, 14, 14)


def test_the_nearest_pixel_at_a_tie_is_the_lower_one():
    net = Net()
    net.Resize(net.input(data=np.arange(20, dtype=np.float32)), "", "", [26])
    exact = [-(-((2 * output + 1) * 20 - 2 * 26) // (2 * 26)) for output in range(26)]
    assert computed(net.model(), net.data)[0].tolist() == exact


def test_what_a_window_overhangs_in_ceil_mode_is_no_padding():
    net = Net()
    x = net.input(data=np.ones((1, 1, 5, 5, 5), np.float32))
    net.AveragePool(x, kernel_shape=[2] * 3, strides=[2] * 3, ceil_mode=1, count_include_pad=1)
    np.testing.assert_array_equal(computed(net.model(), net.data)[0], np.ones((1, 1, 3, 3, 3)))


def weights_with_zeros(net):
    return net.Max(net.Log(np.float32([0, 1, 2, 0])), -9.0)


def four_bit_weights(net):
    net.constants.append(TensorProto(name="w", data_type=TensorProto.INT4, dims=[4], raw_data=b"\x9f\x27"))
    return net.DequantizeLinear("w", 0.5)


def through_eight_bit_floats(net):
    net.constants.append(TensorProto(name="zero", data_type=TensorProto.FLOAT8E4M3FN, raw_data=b"\0"))
    return net.DequantizeLinear(net.QuantizeLinear(net.noise(4), 0.1, "zero"), 0.1, "zero")


def chosen_by_size(net):
    ones, twos = (branch(helper.make_node("Add", [net.name(np.ones(4, np.float32))] * 2, [name])) for name in "ab")
    return net.If(net.Greater(net.Size("x0"), 3), then_branch=ones, else_branch=twos)


@pytest.mark.parametrize(
    ("opset", "constant"),
    [
        (13, lambda net: net.batch_norm(net.noise(2, 3, 4), 3)),
        (11, lambda net: net.Softmax(net.noise(2, 3, 4))),
        (13, lambda net: net.DequantizeLinear(np.int8([[1, -2, 3, 4]] * 3), net.noise(3), np.int8([0, 1, 2]), axis=0)),
        (13, weights_with_zeros),
        (21, four_bit_weights),
        (21, through_eight_bit_floats),
        (13, chosen_by_size),
        (13, lambda net: net.Cast(net.NonZero(np.float32([0, 1, 1, 0, 1, 1])), to=1)),
        (13, lambda net: net.SequenceAt(net.SplitToSequence(net.noise(3, 4)), 1)),
        (13, lambda net: net.Constant(value_floats=[1.0, 2.0, 3.0, 4.0])),
        (10, lambda net: net.Concat(net.noise(3, 1), net.noise(3, 3), axis=-1)),
    ],
)
def test_what_is_constant(opset, constant):
    net = Net(opset)
    net.Add(net.input(4), constant(net))
    assert_agrees(net.model(), net.data)


def test_two_outputs_of_one_constant_node_are_needed_at_different_times():
    net = Net()
    first, second = net.Split(net.noise(8), num_outputs=2, outputs=2)
    net.Add(net.Add(net.input(4), first), net.Mul(second, first))
    assert_agrees(net.model(), net.data)


def test_onnx_runtime_is_told_to_send_no_telemetry(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    onnx_runtime.imported()
    assert os.environ == {"ORT_DISABLE_TELEMETRY": "1"}


def test_sparse_weights():
    net = Net()
    net.Add(net.input(4), "w")
    values, indices = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.int64([1, 3]))
    (model := net.model()).graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    assert (computed(model, net.data)[0] == net.data["x0"] + np.float32([0, 5, 0, 7])).all()


def test_constants_in_bfloat16_which_onnx_runtime_lacks():
    net = Net(22, ml_dtypes.bfloat16)
    x, w = net.input(3), net.noise(3)
    net.constants.append(TensorProto(name="listed", data_type=16, dims=[3], int32_data=w.view(np.uint16).tolist()))
    net.Mul(x, net.Sqrt(net.Abs(net.Add(w, "listed"))))
    np.testing.assert_array_equal(computed(net.model(), net.data)[0], net.data[x] * np.sqrt(np.abs(w + w)))


def test_constants_in_an_opset_that_is_newer_than_onnx_runtimes():
    net = Net(onnx.defs.onnx_opset_version())
    net.Add(x := net.input(3), net.Neg(w := net.noise(3)))
    assert (computed(net.model(), net.data)[0] == net.data[x] - w).all()


def test_a_constant_that_cannot_be_computed_names_the_cause():
    net = Net()
    net.Add(net.input(1), net.Gather(net.noise(3), [7]))
    with pytest.raises(InputError, match=r"Add, because ONNX Runtime cannot run it .*out of data bounds"):
        computed(net.model(), net.data)


def test_a_negative_axis_at_opset_10(tmp_path):
    net = Net(10)
    net.conv(net.Concat(x := net.input(1, 2, 3, 4), x, axis=-1), 2, 2)
    assert_agrees(net.model(), net.data)
    assert read_layers(net.save(tmp_path))[0].problem.width == 8


def test_nodes_in_any_order(tmp_path):
    residual_network(net := Net())
    ordered = [layer.problem for layer in read_layers(net.save(tmp_path))]
    net.nodes, last = net.nodes[::-1], net.nodes[-1].output[0]
    assert_agrees(net.model(last), net.data, 1e-5)
    assert [layer.problem for layer in read_layers(net.save(tmp_path, last))] == ordered


def test_what_onnx_runtimes_converter_makes_of_a_model():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    residual_network(net := Net(17))
    model = convert_float_to_float16(onnx.shape_inference.infer_shapes(net.model()), keep_io_types=True)
    assert error_of(computed(model, net.data)[0], in_onnx_runtime(model, net.data)[0]) < 4e-3


@pytest.mark.parametrize(
    ("source", "message"), [("Relu1.0", "it is damaged"), ("", "it is damaged"), ("lost", "gives the tensor 'lost'")]
)
def test_a_cycle_or_a_missing_tensor(source, message):
    net = Net()
    net.Relu(net.Sum(net.input(1), source))
    with pytest.raises(InputError, match=message):
        OnnxModel(net.model())


def test_each_listed_output_comes_back():
    net = Net()
    y = net.Relu(x := net.input(5))
    found = autotune.Model(net.model(y, x, y))(net.data[x])
    np.testing.assert_array_equal(found, in_onnx_runtime(net.model(y, x, y), net.data))
    assert not np.shares_memory(found[0], found[2])


def test_a_function_of_another_opset_and_the_domains_other_name():
    body, imports = [helper.make_node("Tanh", ["a"], ["b"], domain="ai.onnx")], [helper.make_opsetid("", 17)]
    net = Net(18)
    net.Mine(net.input(3), domain="own")
    model = net.model()
    model.opset_import.append(helper.make_opsetid("own", 1))
    model.functions.append(helper.make_function("own", "Mine", ["a"], ["b"], body, imports))
    np.testing.assert_allclose(computed(model, net.data)[0], np.tanh(net.data["x0"]), 1e-6)


def test_layers_after_onnx_runtimes_own_operators_and_after_a_branch(tmp_path):
    net = Net(17)
    x = net.QuickGelu(net.input(1, 2, 5, 5), domain="com.microsoft")
    pooled = helper.make_node("MaxPool", [x], ["small"], kernel_shape=[1, 1], strides=[3, 3], ceil_mode=1)
    branches = {"then_branch": branch(pooled), "else_branch": branch(helper.make_node("Relu", [x], ["same"]))}
    net.conv(y := net.If(net.Greater(net.Size(x), 9), **branches), 2, 2)
    (model := net.model(y)).opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, tmp_path / "net.onnx")
    assert read_layers(tmp_path / "net.onnx")[0].problem.input_shape == (1, 2, 2, 2)


def test_a_spectrogram_is_one_sided_by_default(tmp_path):
    net = Net(17)
    net.conv(y := net.STFT(net.input(1, 64, 1), np.int64(8), "", np.int64(16)), 7, 1)
    assert read_layers(net.save(tmp_path))[0].problem.input_shape == in_onnx_runtime(net.model(y), net.data)[0].shape


def test_computed_weights_serve_every_shape_and_unused_ones_are_never_computed(monkeypatch, tmp_path):
    runs, run = [], onnx_runtime.run
    monkeypatch.setattr(onnx_runtime, "run", lambda graph, *rest: runs.append(graph.node) or run(graph, *rest))
    net = Net()
    net.ReduceSum(net.ConstantOfShape([2**28]))
    net.Conv(net.input(1, 2, 3, 3, declared=["N", 2, 3, 3]), net.Neg(net.noise(2, 2, 1, 1)))
    read_layers(net.save(tmp_path), batch=1)
    assert runs == []
    model = OnnxModel(net.model())
    for batch in (1, 2):
        model.graph({"x0": (batch, 2, 3, 3)}, "nchw", None)
    assert [[node.op_type for node in nodes] for nodes in runs] == [["Neg"]]


def test_onnx_runtimes_own_activations():
    net, own = Net(17), {"domain": "com.microsoft"}
    x = net.input(3, 5)
    outputs = net.Gelu(x, **own), net.BiasGelu(x, net.noise(5), **own), net.QuickGelu(x, **own)
    (model := net.model(*outputs)).opset_import.append(helper.make_opsetid("com.microsoft", 1))
    assert_agrees(model, net.data)
