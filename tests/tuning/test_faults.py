"""Candidates that misbehave. They run on a CPU device only."""

import dataclasses
import errno
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import autotune
from autotune.algorithms import ALGORITHMS, Space
from autotune.algorithms.base import parameter
from autotune.algorithms.direct import Direct
from autotune.checking import ReferenceChecker
from autotune.devices import choose_device
from autotune.layers import parse_shape
from autotune.plans.outcome import Failure, Status
from autotune.runners.base import Timeouts
from autotune.runners.workers.runner import IsolatedRunner
from autotune.store import Store
from autotune.tuning import Settings, Tuner
from autotune.tuning.benchmarker import Benchmarker
from autotune.tuning.incumbents import Incumbents
from tests.helpers import ROOT, error_of, reference, tensors
from tests.support.processes import children_of, is_running, needs_proc, wait_until

pytestmark = pytest.mark.slow

LAYER = parse_shape("1,4,64,64,16,3,3")
STORE = "store_aligned(output + index, values, width);"
#: What replaces the kernel's store, and how that must end.
FAULTS = {
    "wrong": ("values[0] *= 1.001f;" + STORE, Status.WRONG, "over the budget"),
    "inexact": ("values[0] *= 1.00002f;" + STORE, Status.INEXACT, "over the budget"),
    "one output wrong": ("values[0] += index == 77 ? 1e-3f : 0;" + STORE, Status.WRONG, "an output is off"),
    "one output missing": ("if (index != 77) " + STORE, Status.WRONG, "never written"),
    "no bias": (
        f"values[0] = epilogue_activate(sums[0] - bias[index / {LAYER.problem.pixels}], epilogue_constants);" + STORE,
        Status.WRONG,
        "over the budget",
    ),
    "no activation": ("values[0] = sums[0];" + STORE, Status.WRONG, "over the budget"),
    "overruns": (STORE + "if (index == 0) output[-1] = 0;", Status.WRONG, "outside its buffer"),
    "crashes": (STORE + "output[1L << 44] = 0;", Status.CRASHED, "SIG"),
    "hangs": (STORE + "for (;;) *(volatile global float*)output = 1;", Status.TIMED_OUT, "no answer"),
    "does not build": ("not OpenCL at all;", Status.BUILD_FAILED, "epilogue.h"),
}


@dataclasses.dataclass(frozen=True)
class Faulty(Direct):
    """Fault 0 is the correct kernel."""

    name = "faulty"
    fault: int = parameter(0, range(len(FAULTS) + 1))

    def plan(self, *, dynamic_shape=False):
        plan = super().plan(dynamic_shape=dynamic_shape)
        (launch,) = plan.launches
        assert STORE in launch.program.source
        store = [STORE, *(code for code, _, _ in FAULTS.values())][self.fault]
        program = dataclasses.replace(launch.program, source=launch.program.source.replace(STORE, store))
        return dataclasses.replace(plan, launches=(dataclasses.replace(launch, program=program),))


@pytest.fixture
def tune(cpu_device, db, monkeypatch):
    def tune(*faults):
        fixed = {name: field.default for name, field in Faulty.parameters().items()}
        values = {name: (value,) for name, value in fixed.items()} | {"fault": tuple(sorted(faults))}
        space = Space(Faulty, values, tuple(fixed | {"fault": fault} for fault in faults))
        monkeypatch.setitem(ALGORITHMS, "faulty", Faulty)
        monkeypatch.setattr(Settings, "spaces", lambda self, profile: {"faulty": space})
        monkeypatch.setattr(Incumbents, "__iter__", lambda self: iter(()))
        (result,) = Tuner([LAYER], cpu_device, db, Settings(trials=9, timeouts=Timeouts(run=4))).run()
        return result, Store.existing(db).measurements(LAYER.problem, cpu_device.facts)

    return tune


@pytest.mark.parametrize("name", FAULTS)
def test_the_run_goes_on_to_a_correct_winner(name, tune, cpu_device):
    result, (bad, good) = tune(1 + list(FAULTS).index(name), 0)
    _, status, reason = FAULTS[name]
    assert (bad.status, good.status) == (status, Status.OK)
    assert reason in bad.reason
    assert result.choice.algorithm.config["fault"] == 0

    x, w, bias = tensors(LAYER.problem)
    assert error_of(autotune.conv2d(x, w, bias, device=cpu_device.index, exact=True), reference(x, w, bias)) < 1e-5


def test_a_run_with_no_correct_candidate_says_so_and_does_not_try_them_again(tune):
    result, measurements = tune(1)
    assert result.choice is None
    assert "1 wrong" in result.failure
    assert tune(1)[1] == measurements


def test_a_kernel_that_no_longer_builds_gets_the_compilers_message_and_no_count_of_old_trials(tune):
    tune(0)
    with pytest.MonkeyPatch.context() as patch:
        plan = Faulty.plan
        patch.setattr(Faulty, "plan", lambda self, **how: plan(dataclasses.replace(self, fault=len(FAULTS)), **how))
        failure = tune(0)[0].failure
    assert re.search(r"\(1 build_failed\); the compiler says: .*epilogue.h", failure)
    assert "more trials" not in failure


@pytest.mark.parametrize(
    ("step", "status", "reason", "failures"),
    [
        ("build", Status.BUILD_FAILED, "the build failed", 2),
        ("build", Status.CRASHED, "the worker died of SIGABRT", 2),
        ("build", Status.BUILD_FAILED, f"out.o: {os.strerror(errno.ENOSPC)}", 1),
        ("load", Status.BUILD_FAILED, "the build failed", 2),
    ],
)
def test_a_failure_of_the_machine_only_interrupts_a_trial(step, status, reason, failures, tune, monkeypatch):
    """The candidate fails, and then whatever that worker is given next."""
    works, failed = getattr(IsolatedRunner, step), []

    def fails_for_a_while(self, *arguments):
        source = (arguments[0] if step == "build" else arguments[1].programs[-1]).source
        if len(failed) < failures and (self in failed if failed else '"direct.cl"' in source):
            failed.append(self)
            raise Failure(status, reason)
        return works(self, *arguments)

    monkeypatch.setattr(IsolatedRunner, step, fails_for_a_while)
    monkeypatch.setattr(Benchmarker, "ceilings", lambda self: None)
    *accidents, last = (found.status for found in tune(0)[1])
    assert (len(failed), last) == (failures, Status.OK)
    assert set(accidents) <= {Status.INTERRUPTED}


def test_a_worker_killed_from_outside_only_interrupts_its_trial(tune, monkeypatch):
    overruns, victims = IsolatedRunner.overruns, []

    def killed_once(self, name):
        if not victims:
            victims.append(self.child.process.pid)
            os.kill(victims[0], signal.SIGKILL)
        return overruns(self, name)

    monkeypatch.setattr(IsolatedRunner, "overruns", killed_once)
    result, measurements = tune(0)
    assert [found.status for found in measurements] == [Status.INTERRUPTED, Status.OK]
    assert result.choice.trials == 1


def test_a_wrong_reference_kernel_stops_the_run(tune, monkeypatch):
    monkeypatch.setattr("autotune.checking.convolution.ConvolutionReference.exact", lambda *arguments: np.float64(0.5))
    with pytest.raises(autotune.AutotuneError, match="computes the reference convolution wrongly"):
        tune(0)


def test_a_run_with_nowhere_to_keep_temporary_files_says_so(tune, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(autotune.AutotuneError, match="set TMPDIR"):
        tune(0)


def hang(device_index):
    """Runs an endless kernel in a worker, and says when it is about to."""
    facts = choose_device(device_index).facts
    checker = ReferenceChecker(IsolatedRunner(device_index, Timeouts(run=600)), LAYER.problem, facts)
    checker.load("plan", Faulty(LAYER.problem, facts, fault=1 + list(FAULTS).index("hangs")).plan())
    print("loaded", flush=True)
    checker.run_poisoned("plan")


@needs_proc
def test_a_worker_in_an_endless_kernel_ends_with_its_parent(cpu_device):
    script = f"from tests.tuning.test_faults import hang; hang({cpu_device.index})"
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline() == "loaded\n"
            time.sleep(1)
            (worker,) = children_of(parent.pid)
        finally:
            parent.kill()
    wait_until(lambda: not is_running(worker))
