"""What is made of the names and versions that vendors' drivers report."""

import dataclasses
import struct
from types import SimpleNamespace

import pyopencl as cl
import pytest

from autotune.algorithms.matrix.probes import matrix_probes
from autotune.devices import quirks
from autotune.runners.description import SUBGROUP_SIZES, Description, Platform
from autotune.runners.opencl.platforms import raw_answer
from tests.support.compilers import ARC

APPLE = Platform("Apple", "OpenCL 1.2 (Nov  9 2024 22:11:50)")
ARM = Platform("ARM Platform", "OpenCL 3.0 v1.r40p0-01eac0")


@pytest.mark.parametrize(
    ("platform", "version", "reported", "expected"),
    [
        (ARM, ARM.version, "3.0", "3.0, release v1.r40p0-01eac0"),
        (APPLE, "OpenCL 1.2 ", "1.2 1.0", "1.2 1.0, release Nov  9 2024 22:11:50"),
        (Platform("NVIDIA CUDA", "OpenCL 3.0 CUDA 13.0.97"), "OpenCL 3.0 CUDA", "580.178.04", "580.178.04"),
        (Platform("AMD", "OpenCL 2.1 AMD-APP (3649.0)"), "OpenCL 2.0 ", "3649.0 (HSA1.1,LC)", "3649.0 (HSA1.1,LC)"),
    ],
)
def test_a_release_is_added_only_where_the_drivers_version_hides_it(platform, version, reported, expected):
    assert quirks.driver(SimpleNamespace(platform=platform, version=version, driver_version=reported)) == expected


@pytest.mark.parametrize(
    ("name", "profile"),
    [("Samsung Xclipse 940", "mobile"), ("Maleoon 910", "mobile"), ("Mali-G78 r0p1", "mobile"), ("gfx1100", "desktop")],
)
def test_a_gpus_name_gives_its_profile(name, profile):
    assert quirks.profile(SimpleNamespace(name=name, type=cl.device_type.GPU)) == profile


@pytest.mark.parametrize(("name", "slow"), [("QUALCOMM Adreno(TM)", True), ("NVIDIA H100 80GB HBM3", False)])
def test_fma_is_avoided_where_it_may_be_emulated(name, slow):
    assert quirks.slow_fma(SimpleNamespace(name=name, type=cl.device_type.GPU)) == slow


class Refusing(SimpleNamespace):
    @property
    def warp_size_nv(self):
        raise cl.LogicError("clGetDeviceInfo failed: INVALID_VALUE")


NV, AMD = "cl_nv_device_attribute_query", "cl_amd_device_attribute_query"


@pytest.mark.parametrize(
    ("kind", "vendor", "extensions", "answers", "expected"),
    [
        (SimpleNamespace, "NVIDIA", NV, {"warp_size_nv": 32, "registers_per_block_nv": 2**15}, (32, 2**15, 255)),
        (SimpleNamespace, "Advanced Micro Devices, Inc.", AMD, {"wavefront_width_amd": 64}, (64, 2**16, 255)),
        (SimpleNamespace, "Intel(R) Corporation", "", {"max_work_group_size": 1024}, (32, 2**17, 128)),
        (SimpleNamespace, "Apple", "", {}, (32, 2**16, 255)),
        (Refusing, "NVIDIA", NV, {"registers_per_block_nv": 0}, (32, 2**16, 255)),
    ],
)
def test_the_subgroup_size_and_the_registers_are_the_devices(kind, vendor, extensions, answers, expected):
    device = kind(name="GPU", vendor=vendor, extensions=extensions, type=cl.device_type.GPU, **answers)
    assert (quirks.subgroup_size(device), *quirks.registers(device)) == expected


DPAS = "cl_intel_subgroup_matrix_multiply_accumulate"


@pytest.mark.parametrize(
    ("extensions", "sizes", "probes"),
    [
        ("cl_intel_subgroups cl_intel_required_subgroup_size", struct.pack("<3Q", 8, 16, 32), []),
        (f"cl_intel_subgroups {DPAS}", struct.pack("<3Q", 8, 16, 32), ["dpas8"]),
        (f"{DPAS} cl_intel_subgroups", struct.pack("<2I", 16, 32), ["dpas16"]),
        (DPAS, b"", []),
    ],
    ids=["Iris Xe", "Alchemist", "Xe2", "no answer"],
)
def test_dpas_is_probed_only_in_the_form_that_the_driver_lists(extensions, sizes, probes):
    blank = {field.name: 0 for field in dataclasses.fields(Description)}
    device = Description(**blank | {"extensions": extensions, "subgroup_sizes": sizes})
    facts = dataclasses.replace(ARC, dpas_subgroup=quirks.dpas_subgroup(device))
    assert [probe.name for probe in matrix_probes() if probe.worth_trying(facts)] == probes


def test_a_local_driver_gives_its_subgroup_sizes(device):
    if not device.platform.startswith("Intel"):
        pytest.skip("the query is Intel's")
    assert {16, 32} <= set(raw_answer(device.opencl, SUBGROUP_SIZES, 64))
