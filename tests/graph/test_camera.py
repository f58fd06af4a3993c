"""The manual's way to feed camera frames."""

import re
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

import autotune
from tests.helpers import error_of
from tests.support.models import Net, in_onnx_runtime


@pytest.mark.parametrize("opset", [13, 21])
def test_the_example_prepares_a_frame_as_opencv_does_and_never_converts_it_whole(opset, tmp_path, monkeypatch):
    net = Net(opset)
    y = net.conv(net.input(1, 3, 224, 224), 3, 4)
    (proto := net.model(y)).graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(y, 1, [1, 4, 224, 224]))
    onnx.save(proto, tmp_path / "resnet50.onnx")
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    frame = net.rng.integers(256, size=(270, 481, 3), dtype=np.uint8)
    exec(re.search(r"## Camera frames.*?```python(.*?)```", manual, re.DOTALL)[1], names := {"frame": frame})

    rgb = cv2.resize(frame.astype(np.float32), (224, 224))[..., ::-1] / 255
    x = (rgb - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    assert error_of(names["y"], *in_onnx_runtime(proto, {"x0": x.transpose(2, 0, 1)[None].copy()})) < 1e-4
    steps = names["model"].summary((1, *frame.shape))
    assert steps[0]["operators"] == ["Cast", "Resize"]
    assert "host" not in [step["source"] for step in steps]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bytes_are_pooled_and_padded_as_floats(dtype):
    net = Net()
    x = net.input(data=net.rng.integers(256, size=(1, 2, 4, 16)).astype(dtype))
    pooled = (
        net.AveragePool(net.Cast(x, to=1), kernel_shape=[2, 2]),
        net.MaxPool(net.Cast(x, to=1), kernel_shape=[2, 1]),
    )
    proto = net.model(*pooled, net.Pad(net.Cast(x, to=1), [0, 0, 1, 0] * 2, -0.5))
    model = autotune.Model(proto)
    for y, expected in zip(model(**net.data), in_onnx_runtime(proto, net.data), strict=True):
        np.testing.assert_array_equal(y, expected, strict=True)
    assert len(model.summary()) == 3
