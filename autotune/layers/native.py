"""Our own layers files, in YAML or JSON: reading and writing."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml

from autotune.common import documents
from autotune.common.errors import InputError
from autotune.layers.fields import canonical, layer_from
from autotune.layers.layer import Layer
from autotune.layers.network import Network
from autotune.problems.tunable import DENSE

TOP_KEYS = ("name", "defaults", "layers")
#: The default values, which are left out when a layer is written.
DEFAULT_SIZES = {"batch": 1, "stride": 1, "dilation": 1, "padding": 0, "output_padding": 0, "groups": 1, "count": 1}
DEFAULT_KIND = {"precision": "fp32", "layout": "nchw", "sparsity": DENSE}


def read(data: bytes, network: Network) -> None:
    document = _parse(data) or []
    if isinstance(document, list):
        document = {"layers": document}
    spelled = documents.mapping(document)
    document = documents.mapping({key.lower(): value for key, value in spelled.items()}, TOP_KEYS)
    if len(document) < len(spelled):
        raise InputError(f"one of the keys {', '.join(spelled)} appears twice; remove one")
    with documents.context("defaults"):
        defaults = canonical(documents.mapping(document.get("defaults") or {}).items())
    entries = document.get("layers")
    if not entries or not isinstance(entries, list):
        raise InputError("there are no layers; list them under the key 'layers'")

    for number, entry in enumerate(entries, start=1):
        name = documents.name_in(entry.items()) if isinstance(entry, dict) else ""
        with network.reading(name, "" if name else f"layer {number}"):
            fields = defaults | canonical(documents.mapping(entry).items()) | network.overrides
            network.layers.append(layer_from(fields, f"layer{number}"))


def _parse(data: bytes) -> Any:
    """Tries JSON first, since YAML rejects JSON's surrogate pairs. Errors come from YAML, which words them better."""
    with suppress(ValueError, RecursionError):
        document = json.loads(data, object_pairs_hook=_without_repeats, parse_int=str, parse_float=str)
        if not documents.is_too_deep(document):
            return document
    return documents.parse(data, TOP_KEYS)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError
    return dict(pairs)


def spelled_out(layer: Layer) -> dict[str, Any]:
    """A layer's keys: its whole shape, and the precision, layout and sparsity where they are not the usual ones."""
    kind = {key: value for key, plain in DEFAULT_KIND.items() if (value := getattr(layer.problem, key)) != plain}
    return {"name": layer.name, **layer.problem.shape(), "count": layer.count, **kind}


def as_yaml(layers: Sequence[Layer]) -> str:
    """Writes a layers file with one short line for each layer. It is ASCII, so any locale can print it."""
    lines = ["layers:\n"]
    for layer in layers:
        fields = {key: _shortest(value) for key, value in spelled_out(layer).items()}
        fields = {key: value for key, value in fields.items() if value != DEFAULT_SIZES.get(key)}
        style: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "width": 2**30}
        lines.append("  - " + yaml.safe_dump(fields, **style))
    return "".join(lines)


def _shortest(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    before, after = value[: len(value) // 2], value[len(value) // 2 :]
    return value[0] if len(set(value)) == 1 else before if before == after else value
