"""Quicker builds on Intel's CPU runtime, which would spend most of these tests' time vectorising across work-items.

That is the driver's work and none of the kernels'. Without it work-items run one by one, which shows a missing barrier
all the better. The other folders' tests build as users do, and so do these with AUTOTUNE_TEST_ROUNDS above 1.
"""

import pyopencl as cl
import pytest

from autotune.runners.opencl import programs
from tests.algorithms.test_contract import ROUNDS

SCALAR = "-Dkernel=__attribute__((intel_vec_len_hint(1)))__kernel"
#: For the tensor cores' kernels, which no CPU is given outside the tests. Only such a build emulates subgroups.
UNOPTIMISED = "-cl-opt-disable"


@pytest.fixture(autouse=True)
def quick_builds(request, monkeypatch):
    usual, is_small = programs._options, request.node.originalname != "test_hard_shape"

    def options(device, program):
        if ROUNDS > 1 or device.type != cl.device_type.CPU or not device.platform.name.startswith("Intel"):
            return usual(device, program)
        is_emulated = "sub_group_shuffle" in program.text or (is_small and "void matrix_" in program.source)
        return f"{usual(device, program)} {UNOPTIMISED if is_emulated else SCALAR}"

    monkeypatch.setattr(programs, "_options", options)
