"""What we know about vendors that their drivers do not say."""

import pyopencl as cl

MOBILE_NAMES = ("mali", "immortalis", "adreno", "powervr")


def profile(device: cl.Device) -> str:
    if not device.type & cl.device_type.GPU:
        return "cpu" if device.type & cl.device_type.CPU else "desktop"
    return "mobile" if any(name in device.name.lower() for name in MOBILE_NAMES) else "desktop"


def register_option(device: cl.Device) -> str:
    return "-cl-nv-maxrregcount={}" if "cl_nv_compiler_options" in device.extensions else ""


def flops_bound(device: cl.Device) -> float:
    """An NVIDIA compute unit starts at most 128 fmas a cycle. Other drivers count units and clocks too freely."""
    if "cl_nv_compiler_options" not in device.extensions:
        return 0.0
    boost = 1.25  # above the clock that it reports
    return float(2 * 128 * device.max_compute_units * device.max_clock_frequency * 1e6 * boost)
