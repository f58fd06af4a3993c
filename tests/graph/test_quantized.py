"""Models that ONNX Runtime's quantiser has made, in both of its forms, beside ONNX Runtime."""

import json
import os
import subprocess
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import autotune
from autotune.algorithms import ALGORITHMS
from autotune.graph.operations import Convolution
from autotune.graph.planning import Planner
from autotune.layers import problem_from, read_layers
from autotune.problems.limits import Limits
from benchmarks import exported
from tests.helpers import GPU, shape
from tests.support.commands import cli
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime
from tests.support.remotes import tool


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


def requantized(net, x, scale, zero_point, then=None):
    """Quantises and dequantises, perhaps with another scale."""
    zero_point = np.array(zero_point, np.uint8) if isinstance(zero_point, int) else np.array(zero_point)
    return net.DequantizeLinear(net.QuantizeLinear(x, scale, zero_point), then or scale, zero_point)


def int8_conv(net, x, channels, filters, bias="whole", zero_point=0, dtype=np.int8, **attributes):
    """A 3×3 convolution of an input whose scale is 1 / 32."""
    scales = net.rng.uniform(5e-4, 2e-3, filters).astype(np.float32)
    weights = net.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (filters, channels, 3, 3), dtype)
    weights = net.DequantizeLinear(weights, scales, np.full(filters, zero_point, dtype), axis=0)
    whole = net.rng.integers(-999, 999, filters, np.int32)
    biases = {"whole": whole * scales / 32, "real": net.noise(filters), "huge": (2.0**31 - 9999) * scales / 32}
    return net.Conv(x, weights, biases[bias].astype(np.float32), pads=[1] * 4, **attributes)


def _block(net, x, activation="Relu", scale=0.02, then=None, zero_point=9):
    sums = requantized(net, getattr(net, activation)(int8_conv(net, x, 8, 8)), scale, 30, then)
    return requantized(net, net.LeakyRelu(net.Add(x, sums)), 0.037, zero_point)


def _pooled_and_joined(net, x, scale=1 / 32):
    pooled = requantized(net, net.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), 1 / 32, 120)
    parts = pooled, requantized(net, int8_conv(net, x, 8, 24), scale, 120)
    return int8_conv(net, requantized(net, net.Concat(*parts[::-1], axis=1), 1 / 32, 120), 32, 4)


#: What follows a dequantised input, and each convolution's output type and epilogue. None stands for a float one.
FUSIONS = {
    "plain": (lambda net, x: requantized(net, int8_conv(net, x, 8, 5), 0.03, np.int8(-3)), ["int8 "]),
    "floats": (lambda net, x: net.Tanh(int8_conv(net, x, 8, 8)), ["float32 tanh"]),
    "real bias": (lambda net, x: int8_conv(net, x, 8, 5, "real"), ["float32 "]),
    "huge bias": (lambda net, x: int8_conv(net, x, 8, 5, "huge"), ["float32 "]),
    "uint8 weights": (lambda net, x: int8_conv(net, x, 8, 5, zero_point=128, dtype=np.uint8), ["float32 "]),
    "weights past int8": (lambda net, x: int8_conv(net, x, 8, 5, zero_point=100), [None]),
    "residual after": (
        lambda net, x: requantized(net, net.Add(net.HardSwish(int8_conv(net, x, 8, 8)), x), 0.05, 80),
        ["uint8 hardswish, then residual"],
    ),
    "rounded sums": (_block, ["uint8 residual, then leaky_relu"]),
    "rounded sigmoid": (partial(_block, activation="Sigmoid"), ["uint8 sigmoid"]),
    "rescaled sums": (partial(_block, then=0.03), ["uint8 "]),
    "residual of another type": (partial(_block, zero_point=np.int8(9)), ["uint8 "]),
    "a clip of the integers": (
        lambda net, x: net.Clip(
            net.QuantizeLinear(int8_conv(net, x, 8, 5), 0.01), np.array(3, np.uint8), np.array(90, np.uint8)
        ),
        ["uint8 "],
    ),
    "pooled and joined": (_pooled_and_joined, ["uint8 ", "float32 "]),
    "joined from two scales": (partial(_pooled_and_joined, scale=0.047), ["uint8 ", "float32 "]),
}


def fusion_model(name):
    net = Net(19)
    FUSIONS[name][0](net, requantized(net, net.input(2, 8, 5, 6), 1 / 32, 120))
    return net.model(), net.data


def assert_as_defined(found, model, inputs):
    """ONNX's own evaluator runs each operator as it is written. A few values may round the other way at a tie."""
    (expected,) = ReferenceEvaluator(model).run(None, inputs)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert np.mean(~np.isclose(found, expected, 1e-5, 1e-5)) < 0.005


@pytest.mark.parametrize("name", FUSIONS)
def test_convolutions_become_int8_and_keep_the_models_meaning(name):
    model, inputs = fusion_model(name)
    graph = graph_of(model, inputs)
    problems = [one.problem for one in graph.operations if isinstance(one, Convolution)]
    assert [f"{one.output_type} {one.epilogue}" if one.quantized else None for one in problems] == FUSIONS[name][1]
    assert_as_defined(*run_graph(graph, inputs), model, inputs)


@pytest.mark.parametrize("name", ["pooled and joined", "joined from two scales"])
def test_tensors_stay_in_8_bits_through_pooling_and_concatenation(name):
    graph = graph_of(*fusion_model(name))
    *earlier, last, _ = graph.operations  # The last convolution's result is copied into the model's layout.
    assert isinstance(last, Convolution)
    assert {one.output.dtype for one in earlier} == {"uint8"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rounded sums", "huge bias", "pooled and joined"])
def test_int8_convolutions_on_the_device(name):
    model, inputs = fusion_model(name)
    assert_as_defined(autotune.Model(model, fallback=False)(*inputs.values()), model, inputs)


def test_a_qlinearconv_is_read_as_an_int8_layer(tmp_path):
    quantized(network(), tmp_path, "QOperator", "QInt8")
    first, second = (layer.problem for layer in read_layers(tmp_path / "quantized.onnx"))
    assert first == shape("2,3,8,8,8,3,3,pad=1,precision=int8,input_type=int8,output_type=int8")
    assert (second.groups, second.precision) == (8, "int8")


def listed(file, *options):
    status, output, _ = cli("layers", file, "--json", *options)
    assert status == 0
    return [problem_from(fields) for fields in json.loads(output)]


def convolutions_of(model, inputs):
    """Those that `Model` runs, but for its matrix products."""
    layers = (one for one in graph_of(model, inputs).operations if isinstance(one, Convolution))
    return [one.problem.whole for one in layers if any("Conv" in origin.operator for origin in one.origins)]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
def test_layers_are_listed_as_the_model_runs_them(form, activations, tmp_path):
    model = quantized(net := network(), tmp_path, form, activations)
    found = listed(tmp_path / "quantized.onnx")
    assert found == convolutions_of(model, net.data)
    assert [(one.precision, one.input_type) for one in found] == [("int8", activations[1:].lower())] * 2


@pytest.mark.parametrize("name", ["floats", "rounded sums", "pooled and joined"])
def test_listed_layers_have_their_types_and_epilogues(name, tmp_path):
    onnx.save(fusion_model(name)[0], tmp_path / "net.onnx")
    assert [f"{one.output_type} {one.epilogue}" for one in listed(tmp_path / "net.onnx")] == FUSIONS[name][1]


def test_a_layer_that_runs_in_floats_is_listed_so(tmp_path):
    onnx.save(fusion_model("weights past int8")[0], tmp_path / "net.onnx")
    assert [one.precision for one in listed(tmp_path / "net.onnx")] == ["fp32"]


def test_options_override_a_quantised_models_layers(tmp_path):
    onnx.save(fusion_model("plain")[0], file := tmp_path / "net.onnx")
    (changed,), (halves,) = listed(file, "--batch", 7, "--layout", "nchw"), listed(file, "--precision", "fp16")
    assert (changed.batch, changed.layout, changed.output_type, halves.precision) == (7, "nchw", "int8", "fp16")


def test_a_convinteger_is_listed_as_it_runs(tmp_path):
    net = Net()
    x, _, zero_point = net.DynamicQuantizeLinear(net.input(1, 4, 6, 6), outputs=3)
    net.ConvInteger(x, np.ones((8, 4, 3, 3), np.int8), zero_point, pads=[1] * 4)
    (found,) = listed(net.save(tmp_path))
    assert [found] == convolutions_of(net.model(), net.data)
    assert (found.precision, found.output_type) == ("int8", "float32")


@pytest.mark.slow
def test_a_qdq_models_layers_are_tuned_for_model(tmp_path):
    model, inputs = fusion_model("plain")
    onnx.save(model, file := tmp_path / "net.onnx")
    (result,) = autotune.tune(file, trials=1, db=tmp_path / "results.db")
    (tuned := autotune.Model(file, db=tmp_path / "results.db"))(*inputs.values())
    assert result["precision"] == "int8"
    assert [step["source"] for step in tuned.summary() if "Conv" in step["operators"]] == ["tuned"]


def inverted_residuals(first=20, wide=44):
    """A depthwise layer with its projection, a whole block with a residual, and one that ends after two layers."""
    net = Net(17)

    def depthwise(x, channels, **attributes):
        return net.Clip(net.conv(x, channels, channels, 3, 3, group=channels, pads=[1] * 4, **attributes), 0.0, 6.0)

    x = net.conv(depthwise(net.input(2, first, 9, 10, declared=["N", first, "H", "W"]), first), first, 8)
    x = net.Add(net.conv(depthwise(net.Relu(net.conv(x, 8, wide)), wide), wide, 8), x)
    depthwise(net.Relu(net.conv(x, 8, 40)), 40, strides=[2, 2])
    return net


@pytest.mark.slow
@pytest.mark.parametrize(("form", "activations"), [("QDQ", "QUInt8"), ("QOperator", "QInt8")])
def test_int8_blocks_give_the_very_outputs_of_their_layers(form, activations, tmp_path, cpu_device, monkeypatch):
    model = quantized(net := inverted_residuals(), tmp_path, form, activations)
    images, outputs = [net.data["x0"], 2 * net.noise(1, 20, 5, 13)], {}
    for pays in (False, True):
        monkeypatch.setattr(ALGORITHMS["cpu_block"], "is_good_default", classmethod(lambda *_, pays=pays: pays))
        run = autotune.Model(model, device=cpu_device.index, fallback=False)
        outputs[pays] = list(map(run, images))
        assert [step["kernel"] for step in run.summary(images[0].shape)].count("cpu_block") == 3 * pays
    for fused, separate in zip(outputs[True], outputs[False], strict=True):
        np.testing.assert_array_equal(fused, separate)
    (expected,) = in_onnx_runtime(model, net.data)
    assert expected.std() > 0.5
    assert np.mean(~np.isclose(outputs[True][0], expected, 1e-5, 1e-5)) < 0.01


@pytest.mark.slow
def test_int8_blocks_are_steps_of_a_bundle(tmp_path, cpu_device, monkeypatch):
    monkeypatch.setattr(ALGORITHMS["cpu_block"], "is_good_default", classmethod(lambda *_: True))
    quantized(net := inverted_residuals(), tmp_path, "QDQ", "QUInt8")
    file, x = (tmp_path / "quantized.onnx").rename(tmp_path / "net.onnx"), net.data["x0"]
    out, options = tmp_path / "out", ("--input-shape", "x".join(map(str, x.shape)), "--device", cpu_device.index)
    assert cli("export", "--model", file, "--out", out, *options)[0] == 0
    assert any("cpu_block" in kernel.read_text() for kernel in (out / "kernels").iterdir())
    subprocess.run([tool("cc"), "example.c", "net_model.c", "-ldl"], cwd=out, check=True)
    x.tofile(out / "x0")
    environment = os.environ | exported.opencl_environment() | {"NET_CACHE": "cache"}
    subprocess.run(["./a.out", "net.weights", "x0", "y0"], cwd=out, env=environment, check=True)
    expected = autotune.Model(file, device=cpu_device.index)(x)
    np.testing.assert_array_equal(np.fromfile(out / "y0", np.float32), expected.ravel())
