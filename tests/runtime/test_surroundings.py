"""Library calls after a fork, without PyOpenCL's cache, and while the compiler cannot work."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import autotune
from autotune.plans.outcome import Failure, Status
from autotune.runners.opencl import executable
from tests.helpers import ROOT

CALL = """
import numpy as np, autotune
x, w = np.ones((1, 4, 4, 4), np.float32), np.ones((4, 4, 1, 1), np.float32)
conv = autotune.Conv2d(w)
"""
FORK = """
import os, signal, pyopencl as cl, pyopencl.array
from autotune.devices import choose_device, quirks

def in_child(call):
    if not os.fork():
        signal.alarm(60)
        try:
            print(call().mean(), flush=True)
        except autotune.AutotuneError as error:
            print("spawn" if "spawn" in str(error) else error, flush=True)
        os._exit(0)
    os.wait()

in_child(lambda: conv(x))
context = cl.Context([choose_device().opencl])
on_device = cl.array.to_device(cl.CommandQueue(context), x)
conv(x), conv(on_device).get()
in_child(lambda: conv(x))
quirks.survives_fork = lambda device: False
for call in (lambda: conv(x), lambda: conv(on_device), lambda: autotune.conv2d(x, w), lambda: conv.selection(x.shape)):
    in_child(call)
"""


def python(script, **environment):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_call_after_a_fork_works_or_says_to_use_spawn():
    before_first_use, after_it, *with_another_driver = python(CALL + FORK)
    assert (before_first_use, after_it in ("4.0", "spawn"), with_another_driver) == ("4.0", True, ["spawn"] * 4)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it moves the cache with XDG_CACHE_HOME")
def test_a_call_needs_no_cache_of_pyopencls(tmp_path):
    def call(cache_home):
        environment = {"XDG_CACHE_HOME": str(cache_home), "PYOPENCL_NO_CACHE": "0", "POCL_CACHE_DIR": str(tmp_path)}
        return python(CALL + "print(conv(x).mean())", **environment)

    assert call(tmp_path) == ["4.0"]
    (file,) = tmp_path.glob("pytools/*.sqlite")
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript("UPDATE dict SET key_value = x'8004'")
    assert call(tmp_path) == ["4.0"]
    file.write_text("no database" * 100)
    assert call(tmp_path) == call(file / "cannot be made") == ["4.0"]


def test_a_build_that_fails_is_named_and_not_remembered(monkeypatch):
    x, w, build = np.ones((1, 3, 5, 7), np.float32), np.ones((2, 3, 1, 1), np.float32), executable.build

    def without_room(context, device, program):
        if (
            any(header in program.source for header in ('"epilogue.h"', '"lanes.h"'))
            and "void reference(" not in program.source
        ):
            raise Failure(Status.BUILD_FAILED, "cannot write the object file")
        return build(context, device, program)

    with monkeypatch.context() as patch:
        patch.setattr(executable, "build", without_room)
        with pytest.raises(autotune.AutotuneError, match=r"cannot run a kernel .* cannot write the object file"):
            autotune.conv2d(x, w)
    assert np.allclose(autotune.conv2d(x, w), 3)
