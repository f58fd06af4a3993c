"""What we know about vendors that their drivers do not say."""

import contextlib
import re

import pyopencl as cl

from autotune.plans.facts import RELEASE, Facts
from autotune.runners.description import SUBGROUP_SIZES, AnyDevice, Description
from autotune.runners.opencl.platforms import raw_answer

MOBILE_NAMES = ("mali", "immortalis", "adreno", "powervr", "xclipse", "maleoon")


def name(device: AnyDevice) -> str:
    """Returns the model's name. Qualcomm's drivers may give its number only in the version."""
    plain, model = device.name.strip(), re.search(r"Adreno\(TM\) (\S+)", device.version)
    return f"{plain} {model[1]}" if model and model[1] not in plain else plain


def driver(device: AnyDevice) -> str:
    """Returns the driver's version. Arm and Apple keep that across updates, so their release is added.

    Arm gives it in the device's version, as in "OpenCL 3.0 v1.r40p0-01eac0", and Apple as a date in the platform's.
    """
    release = re.match(r"OpenCL \S+ (v\d+\.[a-z]\d+p\d+\S*)", device.version)
    if device.platform.name == "Apple":
        release = re.search(r"\((.+)\)", device.platform.version)
    return device.driver_version.strip() + (RELEASE + release[1] if release else "")


def profile(device: AnyDevice) -> str:
    """Which section of the search spaces applies to the device."""
    if not device.type & cl.device_type.GPU:
        return "cpu" if device.type & cl.device_type.CPU else "desktop"
    return "mobile" if any(part in device.name.lower() for part in MOBILE_NAMES) else "desktop"


def register_option(device: AnyDevice) -> str:
    return "-cl-nv-maxrregcount={}" if "cl_nv_compiler_options" in device.extensions else ""


def subgroup_size(device: AnyDevice) -> int:
    """Returns the work-items that run in lockstep. Intel's compiler chooses one for each kernel, of at most 32."""
    return _reported(device, "warp_size_nv") or _reported(device, "wavefront_width_amd") or Facts.subgroup_size


def dpas_subgroup(device: AnyDevice) -> int:
    """Returns the only subgroup size in which a device can run DPAS, which is its smallest, or 0 without DPAS.

    Intel's compiler also builds the instruction for GPUs that lack it, and running it there is undefined.
    """
    if "cl_intel_subgroup_matrix_multiply_accumulate" not in device.extensions.split():
        return 0
    sizes = device.subgroup_sizes if isinstance(device, Description) else raw_answer(device, SUBGROUP_SIZES, 64)
    return min(filter(None, sizes or b""), default=0)  # Each is a size_t with one byte that is not zero.


def registers(device: AnyDevice) -> tuple[int, int]:
    """The 32-bit registers that a work-group can have, and the most that one work-item can.

    Only NVIDIA reports the first. AMD's GPUs have at least the defaults. An Intel GPU has 128 for each work-item of its
    narrowest subgroups, however large the work-group.
    """
    if profile(device) == "desktop" and device.vendor.startswith("Intel"):
        return 128 * device.max_work_group_size, 128
    return _reported(device, "registers_per_block_nv") or Facts.register_file, Facts.max_registers


def _reported(device: AnyDevice, query: str) -> int:
    """A GPU's answer to a query of some vendor's, which ends in that vendor's name, or 0 without one."""
    vendor = query.rpartition("_")[2]
    if device.type & cl.device_type.GPU and f"cl_{vendor}_device_attribute_query" in device.extensions:
        with contextlib.suppress(cl.Error):
            return int(getattr(device, query))
    return 0


def slow_fma(device: AnyDevice) -> bool:
    """Whether `fma` may be emulated in software, as it is on some Adrenos and by Mesa on a CPU.

    Other phones' GPUs may too, and where one has the instruction, `mad` is no slower.
    """
    return profile(device) == "mobile" or is_llvmpipe(device)


def is_llvmpipe(device: AnyDevice) -> bool:
    """Whether it is Mesa's CPU device."""
    return device.name.startswith("llvmpipe")


def flops_bound(device: AnyDevice) -> float:
    """Returns the most operations a second, or 0 if unknown. An NVIDIA compute unit starts 128 fmas a cycle."""
    if "cl_nv_compiler_options" not in device.extensions:
        return 0.0
    boost = 1.25  # The card may run above the clock that it reports.
    return float(2 * 128 * device.max_compute_units * device.max_clock_frequency * 1e6 * boost)


def survives_fork(device: cl.Device) -> bool:
    """Whether the driver works in a forked process, which lacks the threads that it started in the parent."""
    return bool(device.type & cl.device_type.CPU) and device.platform.name.startswith("Intel")


def takes_overlapping_sub_buffers(facts: Facts) -> bool:
    """Whether sub-buffers may overlap. NVIDIA's driver 580 can crash the process when such ones are released.

    A portable Plan, whose facts name no driver, may come to run on that one.
    """
    return bool(facts.driver) and "NVIDIA" not in facts.vendor


def replays_on_one_core(device: cl.Device) -> bool:
    """Intel's runtime for CPUs runs a command buffer's kernels on one core. On a busy host a probe would miss that."""
    return device.type == cl.device_type.CPU and "Intel" in device.platform.name
