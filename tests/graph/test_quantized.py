"""Models that ONNX Runtime's quantiser has made, in both of its forms, beside ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import autotune
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.helpers import GPU
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime


def network():
    net = Net(17)
    x = net.LeakyRelu(net.conv(net.input(2, 3, 8, 8), 3, 8, 3, 3, pads=[1] * 4))
    x = net.MaxPool(net.Add(net.conv(x, 8, 8, 3, 3, group=8, pads=[1] * 4), x), kernel_shape=[2, 2], strides=[2, 2])
    x = net.Concat(net.Mul(x, net.Sigmoid(x)), net.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    y = net.Gemm(net.Flatten(net.GlobalAveragePool(x)), net.noise(6, 16), net.noise(6), transB=1)
    net.Softmax(net.MatMul(y, net.noise(6, 5) / 8))
    return net


def quantized(net, folder, form, activations):
    from onnxruntime import quantization

    class Data(quantization.CalibrationDataReader):
        batches = iter([net.data])

        def get_next(self):
            return next(self.batches, None)

    settings = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[activations]}
    onnx.save(onnx.shape_inference.infer_shapes(net.model()), folder / "float.onnx")
    quantization.quantize_static(
        folder / "float.onnx", folder / "quantized.onnx", Data(), per_channel=True, reduce_range=True, **settings
    )
    return onnx.load(folder / "quantized.onnx")


def graph_of(model, inputs):
    return Planner(model, None, Limits()).graph({name: x.shape for name, x in inputs.items()}, GPU)


def assert_within_a_step(found, expected, share):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    steps = np.abs(found.astype(float) - expected)
    assert steps.max() <= 1
    assert steps.mean() <= share


@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
def test_each_qlinear_operator_differs_only_at_ties(activations, tmp_path):
    model = quantized(net := network(), tmp_path, "QOperator", activations)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in model.graph.node)
    values = net.data | dict(zip([y.name for y in model.graph.output], in_onnx_runtime(model, net.data), strict=True))
    nodes = [node for node in model.graph.node if node.op_type.startswith("Q")]
    assert len({node.op_type for node in nodes}) == 12
    for node in nodes:
        inputs = {name: values[name] for name in node.input if name in values}
        kinds = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in inputs.items()}
        declared = [helper.make_tensor_value_info(name, kinds[name], x.shape) for name, x in inputs.items()]
        graph = helper.make_graph(
            [node], "", declared, [onnx.ValueInfoProto(name=node.output[0])], model.graph.initializer
        )
        alone = helper.make_model(graph, opset_imports=model.opset_import, ir_version=10)
        (found,) = run_graph(graph_of(alone, inputs), inputs)
        # A mean of a few integers is often a tie.
        assert_within_a_step(found, values[node.output[0]], 0.1 if "Pool" in node.op_type else 0.002)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_quantised_network_runs_on_the_device(form, tmp_path):
    model = quantized(net := network(), tmp_path, form, "QUInt8")
    found, (expected,) = autotune.Model(model, fallback=False)(*net.data.values()), in_onnx_runtime(model, net.data)
    assert expected.std() > 0.05
    np.testing.assert_allclose(found, expected, atol=1.01 / 255)


def test_weights_stay_in_8_bits_until_they_are_prepared():
    net = Net()
    weights = net.rng.integers(-128, 128, (64, 16), np.int8)
    net.MatMul(net.input(3, 64), net.DequantizeLinear(weights, net.noise(4, 16), axis=0, block_size=16))
    graph = graph_of(net.model(), net.data)
    constants = {tensor for one in graph.operations for tensor in one.inputs if tensor.data is not None}
    assert sum(tensor.bytes for tensor in constants) < 2 * weights.size
    np.testing.assert_allclose(run_graph(graph, net.data)[0], in_onnx_runtime(net.model(), net.data)[0], 1e-4, 1e-3)


@pytest.mark.slow
def test_the_device_rounds_each_tie_as_onnx_runtime_does():
    net, scales = Net(), np.float32([0.1, 1 / 255, 3, 0.0137])
    x = net.input(data=(np.arange(-300, 300, dtype=np.float32) / 2)[:, None] * scales)
    outputs = net.QuantizeLinear(x, scales, np.int8([0, 1, -7, 100])), *net.DynamicQuantizeLinear(x, outputs=3)
    model = net.model(*outputs, net.Cast(net.QuantizeLinear(x, 0.1), to=TensorProto.FLOAT))
    found = autotune.Model(model, fallback=False)(net.data[x])
    for y, expected in zip(found, in_onnx_runtime(model, net.data), strict=True):
        np.testing.assert_allclose(y, expected, 3e-7, strict=True)
