import struct
from types import SimpleNamespace

import pyopencl as cl
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.plans.plan import Program
from autotune.runners.opencl import launching, programs, stopwatch
from autotune.runners.opencl import runner as local
from tests.helpers import error_of, reference_for, run_plan, shape, tensors, verify


def test_a_buffer_is_poisoned_in_parts_and_its_guards_are_not(queue, monkeypatch):
    monkeypatch.setattr(local, "MAX_FILL", 1024)
    for size in (2, 1024, 5000, 5002):
        guarded = local.GuardedBuffer(queue, size, local.GUARD_BYTES)
        assert local._read(queue, guarded.memory, [0], size) == local.POISON * size
        assert guarded.intact()


@pytest.mark.parametrize(
    ("language", "own", "expected"),
    [
        ("OpenCL C 1.2 ", "-cl-nv-maxrregcount=128", "-w -cl-nv-maxrregcount=128"),
        ("OpenCL C 1.1 ", "-DA", "-w -DA -cl-std=CL1.2"),
        ("OpenCL C 1.1 ", "-cl-std=CL3.0", "-w -cl-std=CL3.0"),
    ],
)
def test_the_language_is_named_only_to_a_compiler_that_would_take_an_older_one(language, own, expected):
    assert programs._options(SimpleNamespace(type=0, opencl_c_version=language), Program("", "", own)) == expected


def test_kernels_run_where_the_system_has_no_opencl_library_of_its_own(queue, device, monkeypatch):
    monkeypatch.setattr(launching, "LIBRARY", "no such library")
    monkeypatch.setattr(launching, "opencl", launching.Loader())
    problem = shape("1,4,8,8,4,3,3")
    given, plan = tensors(problem), ALGORITHMS["direct"].configure(problem, {}, device.facts).plan()
    assert plan.prepare, "only these launches have no event, and so use that library"
    assert error_of(run_plan(queue, problem, plan, *given), reference_for(problem, *given)) < 1e-5


def test_the_spin_kernel_stays_under_a_watchdogs_limit_on_a_slow_gpu():
    us_per_iteration, first_launch_us = 0.05, 1e6
    samples = iter((first_launch_us, us_per_iteration * stopwatch.SAMPLE_ITERATIONS))
    lengths = stopwatch.spin_lengths(500, stopwatch.longest_spin(samples.__next__))
    assert lengths[0] == 500 * stopwatch.SPIN_ITERATIONS_PER_LAUNCH
    assert lengths[-1] * us_per_iteration == pytest.approx(stopwatch.MAX_SPIN_US)


def test_the_stopwatch_times_launches_behind_a_spin_kernel_as_on_a_gpu(cpu_device, monkeypatch):
    monkeypatch.setattr(stopwatch, "cl", SimpleNamespace(**vars(cl) | {"device_type": SimpleNamespace(CPU=0)}))
    with cpu_device.runner() as runner:
        runner.load("plan", stopwatch.spinning(struct.pack("<i", 1000)), {}, {})
        assert [time_us > 0 for time_us in runner.time(["plan"], samples=3, repeats=2)] == [True] * 3
        assert runner._stopwatch._longest_spin > 0


def test_checking_many_layers_opens_no_further_context(cpu_device, monkeypatch):
    """Each would stay alive with its programs, until the driver had none left."""
    opened, open_context = [], cl.Context
    monkeypatch.setattr(cl, "Context", lambda devices: opened.append(devices) or open_context(devices))
    for width in (5, 6, 7):
        problem = shape(f"1,2,4,{width},2,1,1")
        plan = ALGORITHMS["direct"].configure(problem, {}, cpu_device.facts).plan()
        assert verify(problem, plan, cpu_device, None) < 1e-5
    assert len(opened) <= 1
