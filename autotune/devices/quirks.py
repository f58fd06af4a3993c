"""What we know about vendors that their drivers do not say."""

import pyopencl as cl

MOBILE_NAMES = ("mali", "immortalis", "adreno", "powervr")


def profile(device: cl.Device) -> str:
    if not device.type & cl.device_type.GPU:
        return "cpu" if device.type & cl.device_type.CPU else "desktop"
    return "mobile" if any(name in device.name.lower() for name in MOBILE_NAMES) else "desktop"


def register_option(device: cl.Device) -> str:
    return "-cl-nv-maxrregcount={}" if "cl_nv_compiler_options" in device.extensions else ""
