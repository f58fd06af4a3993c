"""What an algorithm may know about a device."""

from dataclasses import dataclass, replace
from typing import Self

from autotune.common.errors import unknown

PROFILES = ("desktop", "mobile", "cpu")
#: Desktop GPUs that a search space may give starts of their own. The last are NVIDIA's with `mma.sync` and no `wgmma`.
ARCHITECTURES = ("amd", "intel", "mma_sync")
#: In `Facts.driver`, this joins a driver's version and its release, where the version does not show the release.
RELEASE = ", release "


@dataclass(frozen=True, kw_only=True)
class Facts:
    """Facts of a device model and its driver, the same for every card of that model."""

    name: str
    vendor: str
    driver: str
    #: Which values of the search spaces apply: one of `PROFILES`.
    profile: str
    compute_units: int
    max_work_items: int
    local_bytes: int
    constant_bytes: int
    memory_bytes: int
    max_buffer_bytes: int
    #: The longest image that can be laid over a buffer, or 0 without images.
    max_image_texels: int
    #: The most texels along either side of a 2-D image, or 0 without images.
    max_image_side: int = 0
    #: Floats in one of a CPU's vector registers.
    vector_floats: int = 8
    #: Operations a second that it certainly cannot exceed, or 0 if that is not known.
    flops_bound: float = 0.0
    #: The build option that caps a work-item's registers, with `{}` for the number; empty if there is none.
    register_option: str = ""
    #: Work-items that run in lockstep: a warp, or a wavefront.
    subgroup_size: int = 32
    #: The 32-bit registers that a work-group can have, and the most that one work-item can.
    register_file: int = 2**16
    max_registers: int = 255
    #: Whether `fma` may be emulated, at many times the cost of `mad`.
    slow_fma: bool = False
    #: Whether it ends a work-item's loops after 65535 iterations in all.
    ends_long_loops: bool = False
    #: The subgroup size of Intel's matrix instruction, or 0 if the driver does not list that.
    dpas_subgroup: int = 0
    #: What it can do beyond standard OpenCL C: the names of the probes that it passed.
    features: tuple[str, ...] = ()
    #: The device's real class, while `profile` is one that the user asked for in its place.
    own_profile: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", tuple(self.features))  # JSON makes a list of it.

    @property
    def own(self) -> Self:
        """The facts as the device gave them. Results are stored under these."""
        return replace(self, profile=self.own_profile, own_profile="") if self.own_profile else self

    @property
    def architecture(self) -> str:
        """The device's entry in `ARCHITECTURES`, or an empty string if it has none."""
        if self.profile != "desktop" or self.own_profile:
            return ""
        if self.vendor.startswith(("AMD", "Advanced Micro Devices")):
            return "amd"
        if self.vendor.startswith("Intel"):
            return "intel"
        return "mma_sync" if "mma" in self.features and "wgmma" not in self.features else ""

    def with_profile(self, profile: str | None) -> Self:
        if profile not in (None, *PROFILES):
            raise unknown("profile", profile, PROFILES)
        own = self.own
        return own if profile in (None, own.profile) else replace(own, profile=str(profile), own_profile=own.profile)
