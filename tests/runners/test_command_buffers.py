"""Networks that are replayed from command buffers, and the probe that decides on that."""

import numpy as np
import pytest
from pyopencl.array import to_device

import autotune
from autotune.devices import replaying
from autotune.runners.opencl.command_buffers import CommandBuffer, lists_command_buffers
from autotune.runners.opencl.replay_probe import replay_speedup
from autotune.runtime import queues
from tests.support.models import Net


@pytest.fixture(autouse=True)
def has_the_extension(device):
    if not lists_command_buffers(device.opencl):
        pytest.skip("the device lacks cl_khr_command_buffer")


def test_the_probe_sees_a_replay_that_does_nothing(context, device, monkeypatch):
    monkeypatch.setattr("autotune.runners.opencl.replay_probe.LEAST_LONG_SPEEDUP", 1e-3)
    assert replay_speedup(context, device.opencl) > 0
    monkeypatch.setattr(CommandBuffer, "enqueue", lambda recording: True)
    assert replay_speedup(context, device.opencl) == 0


def test_a_driver_that_slows_long_launches_down_is_not_used(context, device, monkeypatch):
    speedups = iter([2.0, 0.5])
    monkeypatch.setattr("autotune.runners.opencl.replay_probe.chain_speedup", lambda *arguments: next(speedups))
    assert replay_speedup(context, device.opencl) == 0


@pytest.mark.parametrize(("least", "expected"), [(0, True), (1e3, False)])
def test_the_answer_is_that_of_a_worker_and_is_remembered(least, expected, device, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path))
    monkeypatch.setattr(replaying, "MIN_SPEEDUP", least)
    monkeypatch.setattr(replaying, "replays_on_one_core", lambda device: False)
    assert replaying.replays_faster.__wrapped__(device) == expected
    monkeypatch.setattr(replaying, "IsolatedRunner", None)
    assert replaying.replays_faster.__wrapped__(device) == expected
    monkeypatch.setattr(replaying, "replays_on_one_core", lambda device: True)
    assert not replaying.replays_faster.__wrapped__(device)


@pytest.mark.parametrize("is_refused", [False, True])
def test_replays_follow_new_inputs_and_scratch_that_has_moved(is_refused, queue, monkeypatch):
    replays, enqueue = [], CommandBuffer.enqueue
    monkeypatch.setattr(queues, "replays_faster", lambda device: True)
    monkeypatch.setattr(
        CommandBuffer, "enqueue", lambda one: replays.append(not is_refused and enqueue(one)) or replays[-1]
    )
    net = Net()
    y = x = net.input(1, 2, 8, declared=("n", 2, 8))
    for step in range(20):
        y = net.AveragePool(net.Add(y, x) if step == 10 else y, kernel_shape=[2], pads=[1, 0], count_include_pad=1)
    model = autotune.Model(net.model(y))
    calls = [net.noise(batch, 2, 8) for batch in (1, 1, 4096, 1)]
    for given, found in [(given, model(to_device(queue, given))) for given in calls]:
        expected = given.astype(float)
        for step in range(20):
            expected = expected + given * (step == 10)
            expected = (expected + np.pad(expected, ((0, 0), (0, 0), (1, 0)))[..., :-1]) / 2
        np.testing.assert_allclose(found.get(), expected, atol=1e-6)
    assert (len(replays), any(replays)) == (2 * len(calls), not is_refused)
