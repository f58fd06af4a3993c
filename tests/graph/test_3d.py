"""3-D convolutions in a network, beside ONNX Runtime."""

import autotune
from autotune.layers import read_layers
from tests.helpers import error_of
from tests.support.models import Net, in_onnx_runtime


def test_a_video_network_fuses_its_padding_batch_norm_and_residual(tmp_path):
    net = Net()
    x = net.Pad(net.input(2, 3, 5, 6, 7), [0, 0, 2, 1, 0, 0, 0, 0, 1, 2], mode="reflect")
    x = net.conv(x, 3, 8, 3, 2, 3, strides=[1, 2, 1])
    y = net.conv(x, 8, 8, 2, 3, 2, group=8, auto_pad="SAME_LOWER")
    y = net.MaxPool(net.Relu(net.Add(net.batch_norm(y, 8), x)), kernel_shape=[2, 2, 2])
    net.GlobalAveragePool(net.Conv(y, net.noise(4, 8, 1, 1, 1), net.input(4)))
    model = autotune.Model(file := net.save(tmp_path))
    assert error_of(model(**net.data), *in_onnx_runtime(file, net.data)) < 1e-5
    steps = [step["operators"] for step in model.summary(*(array.shape for array in net.data.values()))]
    assert ["Conv", "BatchNormalization", "Add", "Relu"] in steps
    assert ["Pad"] not in steps
    assert read_layers(file)[1].problem.pads == (1, 1, 1, 0, 1, 0)
