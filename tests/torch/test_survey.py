"""A quick sample of `benchmarks.survey`: networks as PyTorch exports them, and the corpus's files."""

import os
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="the torch extra is not installed")

from benchmarks.survey import OWN, surveyed

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", OWN)
def test_only_the_detectors_suppression_is_left_to_the_host(name, tmp_path):
    row = surveyed(name, "torchscript", tmp_path, plan_only=True)
    assert [remark.partition(",")[0] for remark in row.remarks] == ["NonMaxSuppression"] * (name == "yolo")
    assert row.stays_on_device


def test_the_recogniser_agrees_with_onnx_runtime(tmp_path):
    row = surveyed("recogniser", "torchscript", tmp_path)
    assert 0 < row.difference < 1e-5, row


def test_a_voice_detector_with_an_lstm_agrees_with_onnx_runtime(tmp_path):
    if not (root := os.environ.get("AUTOTUNE_CORPUS")):
        pytest.skip("AUTOTUNE_CORPUS does not name the folder of public test files")
    row = surveyed(str(Path(root, "onnx/silero-vad/silero_vad_openvino_16k.onnx")), "", tmp_path)
    assert [remark.partition(",")[0] for remark in row.remarks] == ["LSTM"]
    assert 0 < row.difference < 1e-4
