"""How a network starts, and how it serves input sizes that keep changing."""

import gc
import threading
import uuid
import weakref
from contextlib import closing

import numpy as np
import psutil
import pytest

import autotune
from autotune.common import progress
from autotune.devices import Device, building
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Launch, Plan, Program
from autotune.problems.limits import Limits
from autotune.runners.base import Launcher
from autotune.runners.child import Child
from autotune.runners.opencl import programs
from autotune.runners.workers.runner import IsolatedRunner
from autotune.runtime import jobs, sizes
from autotune.runtime.bound_network import BoundNetwork
from autotune.selection import Selector
from autotune.selection.batches import Batch
from autotune.selection.verification import Verifier
from tests.helpers import GPU, error_of, shape
from tests.selection.kernel_edits import edited_kernel
from tests.support.compilers import HOPPER
from tests.support.models import Net, in_onnx_runtime


def frames():
    """A small network for frames of any size, with every kind of generated kernel."""
    net = Net()
    x = net.Relu(net.conv(net.input(1, 3, 8, 8, declared=("n", 3, "h", "w")), 3, 16, 3, 3, pads=[1] * 4))
    gate = net.Sigmoid(net.conv(net.Relu(net.conv(net.GlobalAveragePool(x), 16, 8)), 8, 16))
    pooled = net.MaxPool(x := net.Mul(x, gate), kernel_shape=[3, 3], pads=[1] * 4)
    return net, net.model(net.Softmax(net.conv(net.Concat(x, pooled, axis=1), 32, 8), axis=1))


def agrees(model, proto, x):
    return error_of(model(x), in_onnx_runtime(proto, {"x0": x})[0]) < 1e-5


def steps_of(model, x):
    return model._bind(model._latest, (x.shape,)).steps


def test_a_new_size_builds_checks_and_prepares_nothing(monkeypatch):
    net, proto = frames()
    model = autotune.Model(proto)
    assert agrees(model, proto, net.noise(1, 3, 20, 24))
    monkeypatch.setattr(Verifier, "_error", None)
    monkeypatch.setattr(BoundNetwork, "prepare", None)
    monkeypatch.setattr(sizes, "MAX_PIXEL_RATIO", 100)
    loaded = []
    monkeypatch.setattr("autotune.runners.opencl.executable.build", lambda *a: loaded.append(a) or programs.build(*a))
    assert agrees(model, proto, net.noise(1, 3, 21, 23))
    assert all(programs.is_built(*arguments[1:]) for arguments in loaded)
    known = programs.build.cache_info().misses
    for size in ((1, 3, 13, 37), (3, 3, 16, 16), (2, 3, 9, 5), (1, 3, 64, 50)):
        assert agrees(model, proto, net.noise(*size))
    assert programs.build.cache_info().misses == known


@pytest.mark.parametrize("facts", [HOPPER, GPU], ids=["tensor cores", "portable"])
def test_on_a_gpu_one_program_serves_sizes_of_any_alignment(facts):
    texts = "64,{},{},64,1,1", "768,{},{},256,1,1", "64,{},{},64,3,3,pad=1", "64,{},{},64,3,3,pad=1,groups=64"
    selector = Selector.open(Device(None, None, facts), Limits(), None)

    def proposed(height, width, picks=()):
        problems = [shape("1," + text.format(height, width)) for text in texts]
        return Batch(selector, problems, dynamic_shape=True).propose(picks)

    first = proposed(40, 40, [choice.pick for choice in proposed(40, 40)])
    for size in ((24, 40), (37, 41), (38, 51)):
        later = proposed(*size, [choice.pick for choice in first])
        assert [one.plan.programs for one in later] == [one.plan.programs for one in first]


@pytest.mark.slow
def test_a_size_that_keeps_coming_is_specialised_by_another_process(monkeypatch):
    net, proto = frames()
    model, x = autotune.Model(proto), net.noise(1, 3, 19, 22)
    model(net.noise(1, 3, 20, 24))
    for _ in range(sizes.RECURRING_CALLS - 1):
        model(x)
    assert all(step.choice.dynamic_shape for step in steps_of(model, x) if step.choice)
    children = psutil.Process().children()
    monkeypatch.setattr(Verifier, "_error", None)
    assert agrees(model, proto, x)
    jobs.background.wait()
    assert agrees(model, proto, x)
    assert not any(step.choice.dynamic_shape for step in steps_of(model, x) if step.choice)
    assert set(psutil.Process().children()) <= set(children)


def test_a_size_goes_on_running_if_its_specialised_kernels_cannot_be_built(monkeypatch):
    def without_room(*arguments, **keywords):
        raise Failure(Status.BUILD_FAILED, "no space left on device")

    net, proto = frames()
    model, x = autotune.Model(proto), net.noise(1, 3, 18, 25)
    model(net.noise(1, 3, 20, 24))
    monkeypatch.setattr(Verifier, "_error", without_room)
    monkeypatch.setattr(jobs.background, "start", lambda job: threading.Thread())  # It has left nothing in the cache.
    monkeypatch.setattr(sizes, "RECURRING_CALLS", 1)
    assert all(agrees(model, proto, x) for _ in range(3))
    assert all(step.choice.dynamic_shape for step in steps_of(model, x) if step.choice)


def test_the_weights_leave_the_device_with_their_model():
    net, proto = frames()
    model = autotune.Model(proto)
    model(net.noise(1, 3, 20, 24)), model(net.noise(1, 3, 21, 23))
    owners = [bound._replay._prepared if hasattr(bound, "_replay") else bound for bound, _ in model._bound.values()]
    (held,) = {weakref.ref(owner._weights) for owner in owners}
    del model, owners
    gc.collect()
    assert held() is None


def test_weights_that_depend_on_the_size_are_not_shared():
    net = Net()
    x = net.input(1, 2, 4, 4, declared=("n", 2, 4, 4))
    batch = net.Cast(net.Slice(net.Shape(x), np.array([0]), np.array([1])), to=1)
    proto = net.model(net.Conv(x, net.Mul(net.noise(8, 2, 1, 1), batch)))
    model = autotune.Model(proto)
    assert all(agrees(model, proto, net.noise(n, 2, 4, 4)) for n in (1, 2, 3, 4))


def test_a_fault_that_only_another_size_shows_keeps_a_program_from_serving_any(device, tmp_path):
    problem = shape("1,8,12,12,16,1,1", layout="nhwc")
    selector = Selector.open(device, Limits(), None)
    sound = selector.select(problem, dynamic_shape=True, check=True)
    kernel = f"{sound.plan.launches[0].kernel}.cl"
    with edited_kernel(tmp_path, kernel, "#undef BATCH\n#define BATCH 1\n"):
        assert selector.select(problem, check=True).algorithm.name == sound.algorithm.name
        assert selector.select(problem, dynamic_shape=True, check=True).algorithm.name != sound.algorithm.name


def test_a_second_process_looks_its_guesses_up(monkeypatch):
    net = Net()
    proto = net.model(net.conv(net.input(1, 3, 6, 6), 3, 8))
    first = autotune.Model(proto).summary()
    monkeypatch.setattr(Selector, "_guesses", None)
    assert autotune.Model(proto).summary() == first


def test_workers_build_ahead_and_leave_a_failure_to_whoever_loads_the_program(device, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOTUNE_BUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(building, "PROGRAMS_FOR_A_WORKER", 1)
    monkeypatch.setattr(building, "builder_count", lambda facts: 2)
    sources = [*(f"kernel void k{uuid.uuid4().hex}() {{}}" for _ in range(2)), "no OpenCL"]
    plan, children = (
        Plan((), (), tuple(Launch(Program("", one), "k", (1,), (1,), ()) for one in sources)),
        psutil.Process().children(),
    )
    loaded = []
    with closing(building.Builds(device, Launcher("other", None, loaded.append, plan.programs[:1]), 2)) as builds:
        builds.add([Plan((), (), plan.launches[1:])])
        builds.finish()
        list(builds.waiting_for([plan]))
    assert set(loaded) == set(plan.programs[:2])
    assert [programs.is_built(device.opencl, program) for program in plan.programs] == [True, True, False]
    assert set(psutil.Process().children()) <= set(children)


def test_workers_start_ahead_only_for_layers_that_were_never_built(device, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOTUNE_BUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(building, "builder_count", lambda facts: 2)
    batch = Batch(Selector.open(device, Limits(), None), [shape(f"1,{n},4,4,8,1,1") for n in range(1, 5)])
    children = psutil.Process().children()
    with batch.building() as first:
        assert first.workers == 2
        plans = [choice.plan for choice in batch.propose((), first)]
        list(first.waiting_for(plans))
        assert all(programs.is_built(device.opencl, program) for plan in plans for program in plan.programs)
    with batch.building() as second:
        assert second.workers == 0
    assert set(psutil.Process().children()) <= set(children)


@pytest.mark.slow
def test_a_new_networks_workers_start_before_its_device_is_probed_and_open_it_afterwards(device, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOTUNE_BUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(building, "PROGRAMS_FOR_A_WORKER", 1)
    monkeypatch.setattr(building, "builder_count", lambda facts: 2)
    events, spawned, spawn, start = [], threading.Semaphore(0), Child.start_python, IsolatedRunner.start
    monkeypatch.setattr(
        Child, "start_python", lambda *given: (spawn(*given), events.append("spawn"), spawned.release())
    )
    monkeypatch.setattr(IsolatedRunner, "start", lambda worker: (events.append("open"), start(worker)))
    monkeypatch.setattr(
        "autotune.runtime.head_start.device_of",
        lambda _: all(spawned.acquire(timeout=60) for _ in range(2)) and events.append("probed"),
    )
    net, children = Net(), psutil.Process().children()
    proto, x = net.model(net.conv(net.input(1, 3, 6, 6), 3, 8)), net.noise(1, 3, 6, 6)
    autotune.Model(proto)(x)
    assert (events[:3], set(events[3:])) == (["spawn", "spawn", "probed"], {"open"})
    events.clear()
    autotune.Model(proto)(x)
    assert not events
    assert set(psutil.Process().children()) <= set(children)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_shows_the_wait(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr("rich.console.Console.is_terminal", is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    net = Net()
    autotune.Model(net.model(net.conv(net.input(1, 3, 6, 6), 3, 8))).summary()
    output, errors = capsys.readouterr()
    assert (output, "building and checking" in errors, bool(errors)) == ("", is_terminal, is_terminal)
