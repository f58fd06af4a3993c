"""`run --model` and `bench --model`."""

import json

import pytest

import autotune
from tests.support.commands import cli
from tests.support.models import Net, residual_network


@pytest.fixture
def file(tmp_path):
    residual_network(net := Net(), declared=["N", 3, 12, 12])
    return net.save(tmp_path)


@pytest.mark.slow
def test_a_run_tunes_what_the_model_runs_and_ends_with_its_time(file):
    status, output, notes = cli("run", "--model", file, "--batch", 2, "--trials", 1, "--json")
    assert "before tuning" in notes or "Tuning found no faster kernel" in notes
    found = json.loads(output)
    assert (status, [step["source"] for step in found["steps"][-5:]]) == (0, ["tuned", "generated"] * 2 + ["tuned"])
    assert min(found["network_us"], *(step["time_us"] for step in found["steps"])) > 0


@pytest.mark.slow
def test_tuning_a_models_layers_serves_the_model_too(tmp_path):
    net = Net()
    net.Relu(net.conv(net.input(1, 8, 6, 6), 8, 8))
    status, output, _ = cli("run", "--layers", file := net.save(tmp_path), "--trials", 1, "--json")
    assert (status, [layer["layout"] for layer in json.loads(output)]) == (0, ["nchw"])
    assert {step["source"] for step in autotune.Model(file).summary()} <= {"tuned", "generated"}


def test_bench_compares_with_onnx_runtime(file):
    options = "bench", "--model", file, "--input-shape", "2x3x12x12"
    found = json.loads(cli(*options, "--json")[1])
    assert 0 < found["onnx_runtime_difference"] < 1e-5
    assert found["onnx_runtime_us"] > 0
    status, output, _ = cli(*options)
    assert status == 0
    assert all(part in output for part in ("Conv, BatchNormalization, Relu", "whole network", "ONNX Runtime"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "dimension 'N' of the input 'x0' is left open; give --batch"),
        (("--input-shape", "1x3x16x16"), "takes the shape N,3,12,12"),
        (("--batch", 1, "--layers", "vgg16"), "--layers does not go with --model"),
        (("--batch", 1, "--layout", "nc4hw4"), "unknown layout"),
    ],
)
def test_bad_options(options, message, file):
    status, _, errors = cli("bench", "--model", file, *options)
    assert (status, message in errors) == (2, True), errors
