"""A record and a probe for each instruction that multiplies words of small integers. See kernels/common/dot.h."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.probe import Probe
from autotune.plans.facts import Facts
from autotune.plans.plan import Buffer, Launch, Plan, Role
from autotune.problems.precisions import STORAGE_TYPES


@dataclass(frozen=True)
class Dot:
    """An instruction that adds to each 32-bit sum the dot product of a word of pixels and a word of int8 weights."""

    #: Its name in `Facts.features` and, in capitals, in the kernels.
    name: str
    _: KW_ONLY
    #: Words in the names of the vendors whose devices may have it. Plain OpenCL C has none, and needs no probe.
    vendors: tuple[str, ...] = ()
    #: The values in a word: four bytes, or two that were widened to shorts.
    word_values: int = 4
    #: The type of pixels that it takes, if it takes only one. The others have their sign bit flipped.
    pixel_type: str = ""
    options: str = ""

    def defines(self, input_type: str) -> dict[str, int | str]:
        pixel_type = self.pixel_type or input_type
        return {
            "DOT": f"DOT_{self.name.upper()}",
            "WORD_VALUES": self.word_values,
            "PIXEL_TYPE": STORAGE_TYPES[pixel_type],
            "SIGNED_PIXELS": pixel_type == "int8",
            "PIXEL_FLIP": 0x80 * (pixel_type != input_type),
        }


PLAIN_BYTES, PLAIN_SHORTS = Dot("plain"), Dot("plain", word_values=2)
_AMD, _X86 = ("AMD", "Advanced Micro Devices"), ("AMD", "Intel")
#: Those that take one word in each work-item, the preferred first.
WORD_DOTS = (
    Dot("dp4a", vendors=("NVIDIA",)),
    Dot("sudot4", vendors=_AMD),
    Dot("sdot4", vendors=_AMD, pixel_type="int8"),
    Dot("qcom_dot8", vendors=("QUALCOMM",), pixel_type="uint8"),
    Dot("arm_dot", vendors=("ARM",), pixel_type="int8"),
    Dot("khr_dot", vendors=("ARM", "QUALCOMM", "Intel", "Imagination", "Samsung"), options="-cl-std=CL3.0"),
)
#: Those that take a CPU's vector of words.
VECTOR_DOTS = Dot("vnni", vendors=_X86, pixel_type="uint8"), Dot("pmaddwd", vendors=_X86, word_values=2)


def word_dot(facts: Facts) -> Dot:
    return next((dot for dot in WORD_DOTS if dot.name in facts.features), PLAIN_BYTES)


def vector_dot(facts: Facts) -> Dot:
    return next((dot for dot in VECTOR_DOTS if dot.name in facts.features), PLAIN_SHORTS)


def without_dots(facts: Facts) -> Facts:
    names = {dot.name for dot in (*WORD_DOTS, *VECTOR_DOTS)}
    return replace(facts, features=tuple(name for name in facts.features if name not in names))


def dot_probes() -> list[Probe]:
    """A probe for each instruction. A CPU's are tried at the width of its registers."""
    return [*map(dot_probe, WORD_DOTS), *(dot_probe(dot, lanes) for dot in VECTOR_DOTS for lanes in (4, 8, 16))]


def dot_probe(dot: Dot, lanes: int = 1) -> Probe:
    """A probe whose first word has the extreme values, which an instruction that saturates in 16 bits gets wrong."""

    def worth_trying(facts: Facts) -> bool:
        own_lanes = facts.vector_floats if facts.own.profile == "cpu" else 1
        return lanes == own_lanes and any(vendor.lower() in facts.vendor.lower() for vendor in dot.vendors)

    pixel_type, shape = dot.pixel_type or "uint8", (max(lanes, 4), dot.word_values)
    numbers = np.arange(2 * shape[0] * shape[1]).reshape(2, *shape) * 89 % 256
    pixels, weights = numbers[0].astype(pixel_type), numbers[1].astype(np.int8)
    pixels[0], weights[0] = np.iinfo(pixel_type).max, -128
    words = b"".join(one.astype(f"<i{4 // dot.word_values}").tobytes() for one in (pixels, weights))
    expected = (1 + (pixels.astype(int) * weights).sum(axis=1)).astype("<i4").tobytes()

    program = sources.program("device/probe_dot.cl", dot.defines(pixel_type) | {"VECTOR": lanes}, options=dot.options)
    buffers = Buffer("words", Role.CONSTANT, len(words), words), Buffer("output", Role.OUTPUT, len(expected))
    launch = Launch(program, "probe_dot", (shape[0] // lanes,), (1,), ("words", "output"))
    return Probe(dot.name, Plan(buffers, (), (launch,)), expected, worth_trying)
