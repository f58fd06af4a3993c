"""oneDNN's verbose log, which a program prints when `ONEDNN_VERBOSE=1` is set. A line has these fields:

onednn_verbose,...,exec,cpu,convolution,IMPLEMENTATION,forward_inference,src:f32::blocked:acdb::f0 ...,DESCRIPTOR,TIME
"""

import re
from collections import Counter
from typing import NamedTuple

from autotune.common.errors import InputError
from autotune.layers import benchdnn
from autotune.layers.network import Network

#: The library's earlier names give the other two.
PREFIX = re.compile(r"(?:onednn|dnnl|mkldnn)_verbose,")
#: Lines such as `create:dispatch` and `exec:check` are diagnostics, and do not match.
EVENT = re.compile(r",(exec|create)(?::(?!check|dispatch)\w+)?,(?:[cg]pu(?::\d+)?,)?((?:de)?conv)olution,")
#: The input's type and format tag. MKL-DNN 0.x gives only the tag.
SOURCE = re.compile(r"[ ,]src[_:](\w+):\w*:\w*:(\w*)|,fsrc:(\w+)")
DESCRIPTOR = re.compile(r",((?:mb|g)\d\w*)")


class Convolution(NamedTuple):
    """A logged convolution in benchdnn's terms: a descriptor, and the values of four options."""

    sizes: str
    driver: str
    dir: str
    dt: str
    stag: str


def recognises(text: str) -> bool:
    return any(PREFIX.search(line) and not line.lstrip().startswith("#") for line in text.splitlines())


def read(text: str, network: Network) -> None:
    """Reads a oneDNN log. A layer's count is how often it ran, and one that was only created counts once."""
    first_lines: dict[Convolution, int] = {}
    runs: Counter[Convolution] = Counter()
    for number, line in enumerate(text.splitlines(), start=1):
        if line.lstrip().startswith("#") or not (PREFIX.search(line) and (event := EVENT.search(line))):
            continue
        source, descriptor = SOURCE.search(line), DESCRIPTOR.search(line)
        if not (source and descriptor):
            raise InputError(f"line {number}: it is cut short; keep each of the log's lines whole")
        direction = "BWD_D" if ",backward_data" in line else "BWD_W" if ",backward" in line else "FWD"
        tag = "axb" if (source[2] or source[3]) in benchdnn.CHANNELS_LAST else "abx"
        convolution = Convolution(descriptor[1], event[2], direction, source[1] or "f32", tag)
        first_lines.setdefault(convolution, number)
        runs[convolution] += event[1] == "exec"

    for convolution, number in first_lines.items():
        with network.reading(f"line{number}", f"line {number}"):
            fields = benchdnn.fields_of(convolution.sizes, convolution._asdict())
            network.add(fields | {"name": f"line{number}", "count": max(runs[convolution], 1)})
