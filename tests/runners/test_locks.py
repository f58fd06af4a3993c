"""Runs never use one device at the same time."""

import itertools
import subprocess
import sys
import threading
import time
from concurrent import futures
from contextlib import ExitStack
from pathlib import Path

import pytest

from autotune.cli import main
from autotune.common.errors import DeviceError
from autotune.devices import list_devices
from autotune.plans.outcome import Failure
from autotune.runners import locks
from autotune.runners.file_locks import SYSTEM_LOCK, SqliteLock
from autotune.runners.locks import PROCESSOR, DeviceLock
from autotune.runners.opencl.platforms import card_identity
from autotune.runners.workers.runner import IsolatedRunner
from autotune.tuning import timing
from autotune.tuning.benchmarker import Benchmarker
from tests.helpers import ROOT
from tests.support.processes import wait_until


def is_free(hardware, *, shared=False):
    no_waiting = threading.Event()
    no_waiting.set()
    try:
        with DeviceLock(hardware, no_waiting, shared=shared):
            return True
    except Failure:
        return False


@pytest.fixture(params=[SYSTEM_LOCK, SqliteLock], ids=["here", "as on Windows"])
def kind(request, monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "SYSTEM_LOCK", request.param)
    monkeypatch.setenv("AUTOTUNE_LOCKS", str(tmp_path / "locks"))
    return request.param


def test_a_lock_is_released_when_its_holder_is_killed(kind):
    script = (
        f"from autotune.runners import file_locks, locks; locks.SYSTEM_LOCK = file_locks.{kind.__name__}\n"
        "with locks.DeviceLock('a card'): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdin=-1, stdout=-1) as holder:
        try:
            holder.stdout.readline()
            assert (is_free("a card"), is_free("another card")) == (False, True)
        finally:
            holder.kill()
    assert is_free("a card")


def test_a_lock_is_shared_until_someone_waits_for_it_exclusively(kind):
    def exclusive():
        with DeviceLock("cores"):
            pass

    with futures.ThreadPoolExecutor(1) as thread, DeviceLock("cores", shared=True):
        assert (is_free("cores", shared=True), is_free("cores")) == (True, False)
        thread.submit(exclusive)
        wait_until(lambda: not is_free("cores", shared=True))
    assert is_free("cores")


def test_a_busy_run_cannot_keep_another_waiting(kind):
    order, lock = [], DeviceLock("a card")

    def other():
        with DeviceLock("a card"):
            order.append("other")

    with futures.ThreadPoolExecutor(1) as thread:
        with lock:
            thread.submit(other)
            time.sleep(0.5)
        with lock:
            order.append("busy")
    assert order == ["other", "busy"]


def test_a_folder_that_cannot_hold_locks_is_named(kind, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AUTOTUNE_LOCKS", str(tmp_path / "file"))
    with pytest.raises(DeviceError, match="set AUTOTUNE_LOCKS"):
        is_free("a card")


def test_cpu_devices_are_one_piece_of_hardware_and_cards_are_not(cpu_device):
    cards = [device for device in list_devices() if device.hardware != PROCESSOR]
    assert cpu_device.hardware == PROCESSOR
    assert not any(device.facts.profile == "cpu" for device in cards)
    for device in list_devices():
        if "cl_khr_device_uuid" in device.opencl.extensions:
            assert int(card_identity(device.opencl), 16)


def watched(log, *arguments):
    """The command, with a line in the log for each stretch of building or timing."""

    def watch(owner, name, kind):
        original = getattr(owner, name)

        def noted(*arguments):
            start = time.monotonic()
            try:
                return original(*arguments)
            finally:
                with Path(log).open("a") as file:
                    print(start, time.monotonic(), kind, file=file)

        setattr(owner, name, noted)

    watch(IsolatedRunner, "build", "build")
    watch(Benchmarker, "_trial", "time")
    watch(Benchmarker, "_round", "time")
    watch(timing, "_time_network", "time")
    main(list(arguments))


@pytest.mark.slow
def test_nothing_else_runs_or_builds_while_two_runs_and_a_bench_time_a_cpu(cpu_device, tmp_path):
    tuning = "run", "--algorithm", "cpu_direct", "--trials", "6", "--shape"
    commands = (*tuning, "1,8,12,12,8,3,3"), (*tuning, "1,8,14,14,8,3,3"), ("bench", "--shape", "1,8,16,16,8,3,3")
    logs = [tmp_path / f"{number}.log" for number in range(len(commands))]
    script = "import sys; from tests.runners.test_locks import watched; watched(*sys.argv[1:])"
    with ExitStack() as stack:
        running = []
        for log, arguments in zip(logs, commands, strict=True):
            program = sys.executable, "-c", script, log, *arguments, "--device", str(cpu_device.index)
            running.append(stack.enter_context(subprocess.Popen(program, cwd=ROOT)))
            stack.callback(running[-1].kill)
        assert [process.wait(300) for process in running] == [0] * 3

    lines = [(line.split(), log) for log in logs for line in log.read_text().splitlines()]
    stretches = sorted((float(start), float(end), kind, log) for (start, end, kind), log in lines)
    assert sum(kind == "time" for _, _, kind, _ in stretches) == 2 * (6 + 1) + 1
    for (_, end, kind, _), (start, _, later_kind, _) in itertools.combinations(stretches, 2):
        assert end <= start or kind == later_kind == "build"
    assert len(list(itertools.groupby(log for *_, log in stretches))) > 3, "neither run waited for the other's end"
