"""Shapes as text: `n=1,c=64,h=56,w=56,k=64,kernel=3x3,pad=1`, `1,64,56,56,64,3,3,pad=1`, or in another tool's form."""

import re
from itertools import takewhile
from typing import Any

from autotune.common.documents import context
from autotune.common.errors import InputError
from autotune.layers import foreign
from autotune.layers.fields import ALIASES, canonical, layer_from
from autotune.layers.layer import Layer
from autotune.layers.network import Network

SHORT_KEYS = {
    "n": "batch",
    "c": "in_channels",
    "d": "depth",
    "h": "height",
    "w": "width",
    "k": "out_channels",
    "t": "t",
    "r": "r",
    "s": "s",
    "pad": "padding",
}
POSITIONAL = "nchwkrs"


def is_shape(text: str) -> bool:
    """Whether text that could also be a file's name looks like a shape."""
    return bool(re.match(r"\s*(\d+\s*,|\w+\s*=)", text)) or foreign.reader_for(text) is not None


def parse_shape(
    text: str, *, batch: int | None = None, precision: str | None = None, layout: str | None = None
) -> Layer:
    """The layer that `text` describes, named after the text unless it has a name. The keywords override its own."""
    network = Network(batch=batch, precision=precision, layout=layout)
    with context(f"shape {text!r:.100}"):
        if read := foreign.reader_for(text):
            read(text, network)
            if len(network.layers) + len(network.refused) > 1:
                raise InputError("it has several layers; give each as a shape of its own, or put them in a file")
            return network.runnable()[0]
        return layer_from(_fields(text) | network.overrides, text.strip())


def _fields(text: str) -> dict[str, Any]:
    parts = [part.strip() for part in text.split(",") if part.strip()]
    numbers = list(takewhile(lambda part: "=" not in part, parts))
    if len(numbers) not in (0, len(POSITIONAL)):
        raise InputError("give seven leading numbers, N,C,H,W,K,R,S, or keys such as c=64")
    pairs = list(zip(POSITIONAL, numbers, strict=False))
    for part in parts[len(numbers) :]:
        key, equals, value = part.partition("=")
        if not equals:
            raise InputError(f"{part!r:.60} has no key; write key=value, with x inside a tuple (3x3)")
        pairs.append((key, value.strip()))

    fields = canonical(pairs, ALIASES | SHORT_KEYS)
    if "s" in fields and "r" not in fields:
        raise InputError("s is the kernel's width and needs r, its height; for a stride write stride=")
    if "t" in fields and not {"r", "depth"} <= fields.keys():
        raise InputError("t is the kernel's depth and needs r, its height, and d, the input's depth")
    if "r" in fields:
        if "kernel" in fields:
            raise InputError("the kernel is given twice; use either kernel, or r and s")
        fields["kernel"] = [fields["r"], fields.get("s", fields["r"])]
        if "depth" in fields:
            if "t" not in fields:
                raise InputError("with a depth the kernel needs one too; add t=")
            fields["kernel"].insert(0, fields["t"])
    return fields
