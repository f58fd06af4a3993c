"""The families of GPUs: how to tell one, and what portable Plans assume of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from autotune.plans.facts import Facts

#: Words in a GPU's name or vendor, and the family that each shows. The first that occurs counts.
WORDS = {
    **{"Adreno": "Adreno", "Mali": "Mali", "Immortalis": "Mali", "PowerVR": "PowerVR", "Xclipse": "Xclipse"},
    **{"NVIDIA": "NVIDIA", "AMD": "AMD", "Advanced Micro Devices": "AMD", "Intel": "Intel", "Apple": "Apple"},
}


def family_of(facts: Facts) -> str:
    """A device's family, or an empty string if it has none. `at_family_of` does the same in C."""
    if facts.own.profile == "cpu":
        return "cpu"
    return next((family for word, family in WORDS.items() if word in facts.name or word in facts.vendor), "")


@dataclass(frozen=True)
class Family:
    #: Those of a modest member. A bundle does without what a device then turns out to lack.
    facts: Facts
    #: Values that a layer's first candidate gets for those of these parameters that it has.
    preferred: Mapping[str, int] = field(default_factory=dict)
    #: The dot product instructions that some members have, for int8 layers.
    dots: tuple[str, ...] = ()


#: The least that OpenCL 1.2 promises a kernel: one work-item in a group, 1 KiB of local memory, and no images.
ANY = Facts(
    name="any device",
    vendor="",
    driver="",
    profile="mobile",
    compute_units=1,
    max_work_items=1,
    local_bytes=2**10,
    constant_bytes=2**10,
    memory_bytes=2**36,
    max_buffer_bytes=2**33,
    max_image_texels=0,
    slow_fma=True,
)
_GPU = replace(ANY, max_work_items=256, local_bytes=2**15, constant_bytes=2**16)
_PHONE = replace(_GPU, compute_units=4, local_bytes=2**14, features=("half",))
_DESKTOP = replace(_GPU, profile="desktop", compute_units=32, slow_fma=False)
_HALF, _IMAGES = {"half_run": 24}, {"repack": True, "image_input": True, "image_weights": True}

#: The families of each `--target`. A GPU of no such family tries them in this order, and `ANY` last.
CLASSES = {
    "mobile": (
        Family(replace(_PHONE, name="Mali GPUs"), _HALF, ("arm_dot", "khr_dot")),
        Family(replace(_PHONE, name="Adreno GPUs", max_image_side=2**14), _HALF | _IMAGES, ("qcom_dot8", "khr_dot")),
    ),
    "desktop": (
        Family(replace(_DESKTOP, name="AMD GPUs", vendor="AMD", subgroup_size=64), dots=("sudot4", "sdot4")),
        Family(
            replace(_DESKTOP, name="Intel GPUs", vendor="Intel", register_file=128 * 256, max_registers=128),
            dots=("khr_dot",),
        ),
        Family(
            replace(_DESKTOP, name="NVIDIA GPUs", vendor="NVIDIA", max_work_items=1024, local_bytes=48 * 2**10),
            dots=("dp4a",),
        ),
    ),
}
