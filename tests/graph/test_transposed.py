"""`ConvTranspose` in a network, beside ONNX Runtime."""

import pytest

import autotune
from autotune.layers import read_layers
from tests.helpers import error_of, reference_for
from tests.support.models import Net, in_onnx_runtime


def test_a_decoder_fuses_its_batch_norm_and_keeps_a_padding_apart(tmp_path):
    net = Net()
    x = net.Pad(net.input(1, 4, 3, 3), [0, 0, 1, 0, 0, 0, 0, 1])
    skip = net.conv(net.input(1, 2, 8, 8), 2, 6)
    up = net.ConvTranspose(x, net.noise(4, 3, 2, 2), net.noise(6), strides=[2, 2], group=2)
    up = net.Relu(net.Add(net.batch_norm(up, 6), skip))
    net.ConvTranspose(net.Reshape(up, [1, 6, 64]), net.noise(6, 2, 4), net.input(2), strides=[2], pads=[1, 1])
    model = autotune.Model(file := net.save(tmp_path))
    assert error_of(model(**net.data), *in_onnx_runtime(file, net.data)) < 1e-5
    steps = [step["operators"] for step in model.summary(*(array.shape for array in net.data.values()))]
    assert ["ConvTranspose", "BatchNormalization", "Add", "Relu"] in steps


@pytest.mark.parametrize(
    "attributes",
    [
        *({"auto_pad": mode} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")),
        {"auto_pad": "SAME_UPPER", "strides": [4, 5]},
        {"auto_pad": "SAME_UPPER", "output_shape": [8, 12]},
        {"output_shape": [8, 12]},
        {"output_shape": [10, 17]},
        {"pads": [0, 2, 1, 0], "output_padding": [1, 2], "dilations": [2, 1]},
    ],
    ids=str,
)
def test_the_layer_that_is_read_is_what_onnx_runtime_computes(attributes, tmp_path):
    net = Net()
    net.ConvTranspose(x := net.input(1, 2, 4, 5), w := net.noise(2, 3, 3, 4), **{"strides": [2, 3]} | attributes)
    (layer,) = read_layers(file := net.save(tmp_path))
    assert (layer.weights() == w).all()
    assert error_of(reference_for(layer.problem, net.data[x], w, None), *in_onnx_runtime(file, net.data)) < 1e-6


@pytest.mark.parametrize(
    ("layout", "attributes"),
    [
        ("nhwc", {"strides": [3, 2, 1]}),
        ("nhwc", {"strides": [2, 1, 2], "group": 2, "pads": [1, 0, 1, 0, 1, 0], "output_padding": [1, 0, 1]}),
        ("nchw", {"strides": [5, 2, 1], "dilations": [2, 1, 1], "pads": [0, 1, 0, 1, 0, 0]}),
    ],
    ids=str,
)
def test_in_3d_the_slices_are_images_whose_taps_are_added_up(layout, attributes, monkeypatch):
    monkeypatch.setattr("autotune.graph.planning.layout_for", lambda *_, **__: layout)
    net, bias = Net(), Net().noise(3 * attributes.get("group", 1))
    net.ConvTranspose(net.input(2, 4, 3, 4, 5), net.noise(4, 3, 3, 2, 2), bias, **attributes)
    found = autotune.Model(net.model(), fallback=False)(**net.data)
    assert error_of(found, *in_onnx_runtime(net.model(), net.data)) < 1e-6
