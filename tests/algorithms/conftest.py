"""Quicker builds on Intel's CPU runtime, which would spend most of these tests' time vectorising across work-items.

That is the driver's work and none of the kernels'. Without it work-items run one by one, which shows a missing barrier
all the better. The other folders' tests build as users do, and so do these with AUTOTUNE_TEST_ROUNDS above 1.
"""

import pyopencl as cl
import pytest

from autotune.runners.opencl import programs
from tests.algorithms.test_contract import ROUNDS

SCALAR = "-Dkernel=__attribute__((intel_vec_len_hint(1)))__kernel"
#: A subgroup is a vector there, unless the runtime emulates it, which it does only in a build that is not optimised.
WITH_SUBGROUPS = "-cl-opt-disable"


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    usual = programs._options

    def options(device, program):
        if ROUNDS > 1 or device.type != cl.device_type.CPU or not device.platform.name.startswith("Intel"):
            return usual(device, program)
        return f"{usual(device, program)} {WITH_SUBGROUPS if 'sub_group_shuffle' in program.text else SCALAR}"

    monkeypatch.setattr(programs, "_options", options)
