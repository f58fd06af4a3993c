"""The CUDA launch of a Plan, on a stand-in for the driver. tests/torch/test_on_cuda.py runs it on a real card."""

import dataclasses
import inspect
import math
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.checking import ReferenceChecker
from autotune.common.errors import DeviceError
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Buffer, Launch, Plan, Program, Role
from autotune.problems.limits import Limits
from autotune.runners.base import Launcher
from autotune.runners.cuda import ptx
from autotune.runtime import placement
from autotune.selection import Selector
from autotune.selection.verification import Verifier
from tests.helpers import shape
from tests.support import fake_cuda

OPENCL_PTX = b""".version 8.8
.target sm_90, texmode_independent
.const .align 4 .b8 table[4] = {1, 2, 3, 4};
.entry k(.param .u64 .ptr .global .align 4 k_param_0) {
  mov.b32 %r1, %envreg0; mov.b32 %r2, %envreg3; mov.b32 %r3, %envreg6; mov.b32 %r4, %envreg8;
  ld.const.f32 %f1, [table];
}
\0\0"""


@pytest.fixture
def driver(monkeypatch, cpu_device):
    return fake_cuda.install(monkeypatch, cpu_device)


@pytest.fixture
def runner(driver):
    from autotune.runners.cuda.gpu import Gpu
    from autotune.runners.cuda.runner import CudaRunner

    return CudaRunner(Gpu(0))


def filling(last, options=""):
    source = "kernel void fill(global int* out, const int last) { out[last - (int)get_global_id(0)] = last; }"
    launch = Launch(Program("", source, options), "fill", (2,), (4,), ("output", np.int32(last).tobytes()))
    return Plan((Buffer("output", Role.OUTPUT, 32),), (), (launch,))


def test_ptx_loses_what_only_opencls_runtime_supplies():
    text = ptx.for_cuda(OPENCL_PTX).decode()
    assert ".target sm_90\n" in text
    assert "%r1, 0; mov.b32 %r2, 0; mov.b32 %r3, %nctaid.x; mov.b32 %r4, %nctaid.z;" in text
    assert "ld.const" in text
    assert "\0" not in text
    assert ".const" not in ptx.for_cuda(OPENCL_PTX.replace(b".ptr .global", b".ptr .const")).decode()


@pytest.mark.parametrize(("target", "early"), [("sm_89", False), ("sm_120", True)])
def test_only_a_kernel_that_waits_is_launched_early(target, early, runner, driver, monkeypatch):
    monkeypatch.setattr(fake_cuda, "PTX", fake_cuda.PTX.replace("sm_90", target))
    runner.allocate("output", 32)
    plan = filling(7, f"-D{target}")
    runner.load("plan", dataclasses.replace(plan, launches=plan.launches * 2), {"output": "output"}, {})
    runner.run("plan")
    assert driver.early == [False, early]


@pytest.mark.parametrize(
    ("binary", "reason"), [(b"\x7fELF\x02\xff", "not PTX"), (OPENCL_PTX.replace(b"envreg8", b"envreg10"), "envreg10")]
)
def test_a_binary_that_cannot_be_translated_is_refused(binary, reason):
    with pytest.raises(Failure, match=reason):
        ptx.for_cuda(binary)


def test_the_stand_in_has_the_bindings_signatures():
    real = pytest.importorskip("cuda.bindings.driver", reason="the cuda extra is not installed")
    for name, function in vars(fake_cuda.FakeDriver).items():
        if name.startswith("cu"):
            arguments = [None] * len(inspect.signature(getattr(real, name)).parameters)
            assert inspect.signature(function).bind("self", *arguments)
    assert all(getattr(real.CUresult, status.name) == status for status in fake_cuda.CUresult)


def test_a_launch_has_its_stream_arguments_and_register_limit(driver, runner):
    runner.allocate("out", 32)
    runner.load("plan", filling(7, "-cl-nv-maxrregcount=96"), {"output": "out"}, {})
    assert runner.read("out", [0], 32) == b"\xff" * 32
    runner.run("plan")
    assert np.frombuffer(runner.read("out", [0, 16], 16), np.int32).tolist() == [7] * 8
    assert (driver.launches, driver.jit_options) == ([("fill", 100)], [{"max registers": 96}])
    assert runner.overruns("plan") == []
    assert runner.time(["plan"], samples=2, repeats=4) == [250, 250]
    assert driver.contexts == []


@pytest.mark.parametrize("last", [6, 8])
def test_a_write_on_either_side_of_a_buffer_is_found(runner, last):
    runner.allocate("out", 32)
    runner.load("plan", filling(last), {"output": "out"}, {})
    runner.run("plan")
    assert runner.overruns("plan") == ["output"]


def test_a_plan_with_an_image_is_refused(runner, cpu_device):
    problem = shape("1,1,8,8,1,3,3,pad=1")
    plan = ALGORITHMS["filter"].configure(problem, {"image_loads": True, "work_width": 4}, cpu_device.facts).plan()
    with pytest.raises(Failure, match="OpenCL image") as caught:
        ReferenceChecker(runner, problem, cpu_device.facts).load("plan", plan)
    assert caught.value.status == Status.INVALID


def test_a_kernel_that_passed_through_opencl_is_checked_again_and_passed_over_if_it_fails(driver, runner, cpu_device):
    problem, selector = shape("1,4,6,6,4,3,3,groups=4"), Selector(cpu_device, Limits(), None, None)
    first, launcher = selector.select(problem, check=True), Launcher("a broken stream", lambda: runner)
    driver.broken.add(first.plan.launches[0].kernel)
    second = dataclasses.replace(selector, launcher=launcher).select(problem)
    assert second.algorithm.name != first.algorithm.name
    assert 0 < second.checked_error < 1e-5
    assert Verifier(cpu_device, launcher).remembered(problem, first.plan) == math.inf
    assert selector.select(problem, check=True) == first


def test_a_missing_driver_says_how_to_get_it(driver, monkeypatch):
    from autotune.runners.cuda.gpu import Gpu

    monkeypatch.setattr("autotune.runners.cuda.gpu._uuid", lambda device: b"some other card.")
    with pytest.raises(DeviceError, match=r"OpenCL driver.*nvidia-opencl-icd.*container.*nvidia\.icd"):
        Gpu(0)

    def no_library(flags):
        raise RuntimeError("Failed to dlopen libcuda.so.1")

    driver.cuInit = no_library
    with pytest.raises(DeviceError, match=r"libcuda.*install NVIDIA's driver.*--gpus all"):
        Gpu(0)


def test_a_released_buffer_lends_its_memory_to_the_next_with_new_nans_and_guard_bands(driver, runner):
    runner.allocate("out", 32)
    runner.load("plan", filling(8), {"output": "out"}, {})
    runner.run("plan")
    runner.release("plan", "out")
    before = set(driver.allocations)
    runner.allocate("next", 36)
    assert set(driver.allocations) == before
    runner.load("plan", filling(8), {"output": "next"}, {})
    assert (runner.read("next", [0], 36), runner.overruns("plan")) == (b"\xff" * 36, [])
    runner.allocate("another", 36)
    assert len(driver.allocations) == len(before) + 1


def test_a_full_card_gets_the_spare_memory_back(driver, runner):
    runner.allocate("spare", 32)
    runner.release("spare")
    allocate, most = driver.cuMemAlloc, len(driver.allocations)
    full = driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
    driver.cuMemAlloc = lambda size: allocate(size) if len(driver.allocations) < most else full
    runner.allocate("large", 2**20)
    assert runner.read("large", [0], 4) == b"\xff" * 4
    with pytest.raises(Failure, match="OUT_OF_MEMORY"):
        runner.allocate("too much", 32)


def test_a_card_is_opened_while_its_probes_run(driver, cpu_device, monkeypatch):
    opened, retain = threading.Event(), driver.cuDevicePrimaryCtxRetain
    driver.cuDevicePrimaryCtxRetain = lambda device: (opened.set(), retain(device))[1]
    monkeypatch.setattr("autotune.runners.cuda.gpu._uuid", lambda device: fake_cuda.UUID)
    monkeypatch.setattr(placement, "find_here", lambda text: SimpleNamespace(vendor="NVIDIA Corporation"))
    monkeypatch.setattr(placement, "choose_device", lambda: opened.wait(60) and cpu_device)
    assert placement._default_device() is cpu_device
