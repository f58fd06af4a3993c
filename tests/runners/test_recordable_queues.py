"""Replays through Qualcomm's recordable queues, from Python and from C, on the stand-in tests/support/recordable.c."""

import ctypes
import shutil

import pyopencl as cl
import pytest

from autotune.runners.opencl import command_buffers
from autotune.runners.opencl.replay_probe import SAMPLES, chain_speedup
from tests.export.test_targets import SIZES, App, export
from tests.support.models import Net
from tests.support.remotes import phone_driver

#: A driver's settings, whether anything is then replayed on it, and whether the results are right.
DRIVERS = [({}, True, True), ({"RECORDABLE_MOST": "5"}, False, True), ({"RECORDABLE_WRONG": "1"}, True, False)]


@pytest.fixture
def replays(monkeypatch, tmp_path):
    """A function that gives the launches of each replay since its last call."""
    monkeypatch.setenv("RECORDABLE_LOG", str(log := tmp_path / "replays"))
    log.touch()
    with log.open() as lines:
        yield lambda: list(map(int, lines.readlines()))


@pytest.mark.parametrize(("settings", "is_replayed", "is_right"), DRIVERS)
def test_the_probe_passes_only_right_results(
    settings, is_replayed, is_right, cpu_device, replays, monkeypatch, tmp_path
):
    for setting in settings.items():
        monkeypatch.setenv(*setting)
    # Under the loader's name, later tests would take it for this process's own.
    library = phone_driver(tmp_path, "recordable.c").rename(tmp_path / "recordable.so")
    monkeypatch.setattr(command_buffers, "opencl", ctypes.CDLL(library))
    monkeypatch.setattr(command_buffers, "KHRONOS", "an extension that it lacks")
    context = cl.Context([cpu_device.opencl])
    assert (chain_speedup(cl.CommandQueue(context), 12, 0, 1) > 0) == is_right
    assert replays() == [10] * SAMPLES * is_replayed


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder, net = tmp_path_factory.mktemp("recordable"), Net()
    x = net.input(*SIZES[0])
    for _ in range(12):
        x = net.AveragePool(x, kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    exported = export(folder / "out", "--model", net.save(folder), "--target", "mobile")
    shutil.copy(folder / "net.onnx", exported)
    phone_driver(exported, "recordable.c")
    return exported


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "is_replayed", "is_right"), DRIVERS)
def test_a_bundle_keeps_only_recordings_that_pass_its_trial(settings, is_replayed, is_right, bundle, replays, tmp_path):
    app = App(bundle, tmp_path)
    assert (app.run(**settings)[1], bool(replays())) == ("passed", is_replayed)
    assert (app.run(**settings)[1], bool(replays())) == ("remembered", is_replayed and is_right)
