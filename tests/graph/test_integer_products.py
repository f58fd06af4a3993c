"""ConvInteger and MatMulInteger, against sums in int64."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import autotune
from autotune.common.errors import InputError
from autotune.graph.operations import Convolution
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.helpers import GPU
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime

#: The shapes of both operands and of their zero points, and the attributes. None leaves a zero point out.
CONVOLUTIONS = {
    "padded": ((2, 5, 6, 7), (4, 5, 3, 3), (), (), {"pads": [1, 2, 0, 1]}),
    "for each filter": ((1, 6, 9, 8), (9, 2, 3, 2), (), (9,), {"group": 3, "strides": [2, 1], "dilations": [1, 2]}),
    "depthwise": ((1, 8, 5, 5), (8, 1, 3, 3), (1,), (8,), {"group": 8, "pads": [1] * 4}),
    "same": ((1, 3, 8, 9), (4, 3, 2, 4), (), None, {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    "1-D": ((2, 3, 11), (4, 3, 5), (), (4,), {"pads": [4, 1]}),
    "no zero points": ((1, 4, 3, 3), (2, 4, 1, 1), None, None, {}),
}
PRODUCTS = {
    "matrices": ((5, 7), (7, 3), (), ()),
    "rows and columns": ((2, 5, 7), (7, 5), (5,), (5,)),
    "batches": ((2, 1, 4, 6), (3, 6, 5), (2, 1, 4, 1), (3, 1, 5)),
    "pairs": ((3, 4, 6), (3, 6, 5), (), None),
    "a row": ((6,), (2, 6, 5), (), ()),
    "a column": ((4, 6), (6,), None, ()),
}
TYPES = [("uint8", "int8"), ("uint8", "uint8"), ("int8", "uint8")]


def built(operator, arrays, constants, **attributes):
    net = Net()
    operands = (
        "" if one is None else one if place in constants else net.input(data=one) for place, one in enumerate(arrays)
    )
    getattr(net, operator)(*operands, **attributes)
    return net


def drawn(shapes, types):
    rng = np.random.default_rng(1)
    pairs = zip(shapes, types * 2, strict=True)
    return [None if size is None else rng.integers(0, 256, size, np.uint8).view(kind) for size, kind in pairs]


def less(x, zero_point, axis):
    if zero_point is not None and zero_point.ndim == 1:
        zero_point = zero_point.reshape(-1, *[1] * len(x.shape[axis:][1:]))
    return x.astype(np.int64) - (0 if zero_point is None else zero_point)


def convolved(x, w, a, b, **attributes):
    """float64 holds these sums exactly."""
    net = Net(dtype=np.float64)
    net.Conv(net.input(data=less(x, a, 1).astype(float)), less(w, b, 0).astype(float), **attributes)
    return ReferenceEvaluator(net.model()).run(None, net.data)[0].astype(np.int32)


def multiplied(x, w, a, b):
    return (less(x, a, -2) @ less(w, b, -1)).astype(np.int32)


def graph_of(net, precision=None):
    return Planner(net.model(), precision, Limits()).graph({name: x.shape for name, x in net.data.items()}, GPU)


def layers_of(graph):
    layers = [one.problem for one in graph.operations if isinstance(one, Convolution)]
    assert {one.precision for one in layers} == {"int8"}
    return layers


def assert_exact(net, expected, precision=None):
    graph = graph_of(net, precision)
    np.testing.assert_array_equal(run_graph(graph, net.data)[0], expected, strict=True)
    return layers_of(graph)


@pytest.mark.parametrize("constants", [(), (1, 3), (1, 2, 3), (0, 2)])
@pytest.mark.parametrize("types", TYPES)
class TestSumsAreExact:
    @pytest.mark.parametrize("name", CONVOLUTIONS)
    def test_convolutions(self, name, types, constants):
        *shapes, attributes = CONVOLUTIONS[name]
        arrays = drawn(shapes, types)
        assert_exact(built("ConvInteger", arrays, constants, **attributes), convolved(*arrays, **attributes))

    @pytest.mark.parametrize("name", PRODUCTS)
    def test_products(self, name, types, constants):
        arrays = drawn(PRODUCTS[name], types)
        assert_exact(built("MatMulInteger", arrays, constants), multiplied(*arrays))


def extremes(terms):
    """Operands whose sums are odd, and as far past float32's whole numbers as they can be."""
    x, w = np.zeros((2, terms), np.uint8), np.full((terms, 3), -128, np.int8)
    x[1], w[:, 1], w[::2, 2] = 255, 127, 127
    x[:, 0], w[0] = 1, 1
    return [x, w, np.array(128, np.uint8), None]


@pytest.mark.parametrize("constants", [(), (1,)])
@pytest.mark.parametrize(("terms", "layers"), [(1024, 1), (1100, 2), (16384, 3), (65536, 5)])
def test_long_sums_are_exact(terms, layers, constants):
    arrays = extremes(terms)
    assert len(assert_exact(built("MatMulInteger", arrays, constants), multiplied(*arrays))) == layers


def test_small_symmetric_weights_take_one_layer_however_long_their_sums():
    x, w, a, _ = drawn([(1, 512, 3, 3), (4, 512, 3, 3), (), None], TYPES[0])
    arrays = [x, w // 4, a, np.zeros(4, np.int8)]
    assert len(assert_exact(built("ConvInteger", arrays, (1, 3)), convolved(*arrays))) == 1


def test_a_model_in_half_precision_keeps_them_exact():
    arrays = extremes(500)
    assert_exact(built("MatMulInteger", arrays, (1,)), multiplied(*arrays), "fp16")


@pytest.mark.parametrize(
    ("operator", "shapes", "message"),
    [
        ("ConvInteger", [(1, 2, 3, 3), (2, 2, 1, 1), (2,), None], "too many zero points"),
        ("MatMulInteger", [(3, 3), (3, 3), (3, 3), None], "too many zero points"),
        ("ConvInteger", [(1, 2, 3, 3, 3), (2, 2, 1, 1, 1), None, None], "integers in 3-D"),
        ("MatMulInteger", [(1, 65537), (65537, 1), None, None], "more than 65536 products"),
    ],
)
def test_what_the_device_refuses(operator, shapes, message):
    with pytest.raises(InputError, match=message):
        graph_of(built(operator, drawn(shapes, TYPES[0]), (1,)))


@pytest.mark.slow
def test_on_the_device():
    *shapes, attributes = CONVOLUTIONS["depthwise"]
    images, long = drawn(shapes, TYPES[1]), extremes(1100)
    for net, expected in (
        (built("ConvInteger", images, (1, 3), **attributes), convolved(*images, **attributes)),
        (built("MatMulInteger", long, ()), multiplied(*long)),
    ):
        found = autotune.Model(net.model(), fallback=False)(**net.data)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["QUInt8", "QInt8"])
def test_a_dynamically_quantised_network_runs_on_the_device(weights, tmp_path):
    from onnxruntime import quantization

    net = Net(17)
    x = net.Relu(net.conv(net.input(2, 3, 8, 8), 3, 16, 3, 3, pads=[1] * 4))
    x = net.conv(x, 16, 16, 3, 3, group=16, strides=[2, 2], pads=[1] * 4)
    net.Gemm(net.Flatten(x), net.noise(10, 256), net.noise(10), transB=1)
    onnx.save(onnx.shape_inference.infer_shapes(net.model()), tmp_path / "float.onnx")
    file = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(tmp_path / "float.onnx", file, weight_type=quantization.QuantType[weights])
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in onnx.load(file).graph.node}
    model, (x,) = autotune.Model(file, fallback=False), net.data.values()
    for image in (x, np.abs(x), x - 3):  # Each has a zero point of its own.
        np.testing.assert_allclose(model(image), *in_onnx_runtime(file, {"x0": image}), 1e-5, 1e-4)
