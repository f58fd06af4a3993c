"""`autotune check`."""

import dataclasses
import json

import pytest

from autotune.algorithms.direct import Direct
from tests.support.commands import cli

pytestmark = pytest.mark.slow


def test_a_right_kernel_passes_and_one_for_other_devices_is_skipped(cpu_device):
    names = "--algorithm", "direct", "--algorithm", "matrix_gemm"
    status, output, _ = cli("check", "--device", cpu_device.index, *names, "--json")
    report = json.loads(output)
    assert (status, report["device"]) == (0, cpu_device.facts.name)
    single, half, skipped = report["cases"]
    assert [case["status"] for case in (single, half, skipped)] == ["ok", "ok", "skipped"]
    assert 0 < single["error"] < 1e-5 < half["error"] < 1e-3


def test_a_kernel_that_is_wrong_or_does_not_build_fails_and_the_rest_still_run(cpu_device, monkeypatch):
    sound, faults = Direct.plan, {"fp32": "#error refused\n", "fp16": "#define fma(a, b, c) ((c) - (a) * (b))\n"}

    def faulty(self, **options):
        plan = sound(self, **options)
        (launch,) = plan.launches
        preamble = f"{launch.program.preamble}#undef fma\n{faults[self.problem.precision]}"
        launch = dataclasses.replace(launch, program=dataclasses.replace(launch.program, preamble=preamble))
        return dataclasses.replace(plan, launches=(launch,))

    monkeypatch.setattr(Direct, "plan", faulty)
    status, output, errors = cli("check", "--device", cpu_device.index, "--algorithm", "direct", "--algorithm", "gemm")
    assert (status, "2 case(s) failed" in errors) == (1, True)
    assert "1 build_failed, 1 wrong, 3 ok" in output
    assert "direct, fp32 nchw: {'tile_filters'" in output
