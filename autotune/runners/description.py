"""What a remote device's driver says about it, with the attribute names of `pyopencl.Device`."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyopencl as cl

from autotune.runners.serial import Reader

#: CL_DEVICE_SUB_GROUP_SIZES_INTEL, a query that PyOpenCL lacks.
SUBGROUP_SIZES = 0x4108


class Platform(NamedTuple):
    name: str
    version: str


@dataclass(frozen=True)
class Description:
    platform_name: str
    platform_version: str
    name: str
    vendor: str
    version: str
    driver_version: str
    extensions: str
    type: int
    available: int
    compiler_available: int
    host_unified_memory: int
    max_compute_units: int
    max_clock_frequency: int
    native_vector_width_float: int
    max_work_group_size: int
    local_mem_size: int
    global_mem_size: int
    max_constant_buffer_size: int
    max_mem_alloc_size: int
    image_support: int
    image_max_buffer_size: int
    image2d_max_width: int
    image2d_max_height: int
    #: Vendors' extensions. A query that the driver refuses gives 0.
    warp_size_nv: int
    registers_per_block_nv: int
    wavefront_width_amd: int
    max_work_item_dimensions: int
    max_work_item_sizes: tuple[int, ...]
    subgroup_sizes: bytes

    @property
    def platform(self) -> Platform:
        return Platform(self.platform_name, self.platform_version)

    @classmethod
    def queries(cls) -> list[int]:
        """The `clGetPlatformInfo` or `clGetDeviceInfo` query for each field."""
        names = [field.name.upper() for field in dataclasses.fields(cls)]
        on_platform = [getattr(cl.platform_info, name.removeprefix("PLATFORM_")) for name in names[:2]]
        return on_platform + [getattr(cl.device_info, name) for name in names[2:-1]] + [SUBGROUP_SIZES]

    @classmethod
    def read(cls, answers: Reader) -> "Description":
        """Decodes the answers to `queries`. The remote `size_t` has 32 or 64 bits, which an answer's length shows."""
        values: dict[str, Any] = {}
        for field in dataclasses.fields(cls):
            data = answers.data()
            if field.type is str:
                values[field.name] = data.partition(b"\0")[0].decode(errors="replace")
            elif field.type is bytes:
                values[field.name] = data
            elif field.type is int:
                values[field.name] = int.from_bytes(data, "little")
            else:
                step = max(1, len(data) // max(1, values["max_work_item_dimensions"]))
                parts = (data[start : start + step] for start in range(0, len(data), step))
                values[field.name] = tuple(int.from_bytes(part, "little") for part in parts)
        return cls(**values)


AnyDevice = cl.Device | Description


def is_usable(device: AnyDevice) -> bool:
    """Whether a device can build our kernels. Clover, which Mesa installs beside Rusticl, has only OpenCL 1.1."""
    return bool(device.available and device.compiler_available) and not is_before_1_2(device.platform.version)


def is_before_1_2(version: str) -> bool:
    """Whether the version of a platform, or of a device's OpenCL C, is 1.0 or 1.1."""
    return bool(re.match(r"OpenCL (C )?1\.[01]\b", version))
