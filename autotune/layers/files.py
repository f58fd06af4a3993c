"""Layers files, and the networks that come with the package."""

import os
from pathlib import Path

from autotune import documents
from autotune.errors import InputError
from autotune.layers.fields import Layer, canonical, layer_from

NETWORKS = Path(__file__).parent / "networks"
MAX_LAYERS = 10_000


def bundled_networks() -> list[str]:
    return sorted(path.stem for path in NETWORKS.glob("*.yaml"))


def locate(source: str | os.PathLike[str]) -> tuple[Path, bool]:
    """The file that `source` means, and whether it is a bundled network."""
    path = Path(source)
    name = os.fspath(source).removesuffix(".yaml").removesuffix(".yml")
    if name in bundled_networks() and not path.is_file():
        return NETWORKS / f"{name}.yaml", True
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(f"{path}: no such file; the bundled networks are {', '.join(bundled_networks())}")
    return path, False


def read_layers(
    source: str | os.PathLike[str], *, batch: int | None = None, precision: str = "fp32", layout: str = "nchw"
) -> list[Layer]:
    """The layers of a file or a bundled network. `batch` overrides their own."""
    path, _ = locate(source)
    with documents.context(path):
        document = documents.read(path) or []
        if isinstance(document, list):
            document = {"layers": document}
        document = {key.lower(): value for key, value in documents.mapping(document).items()}
        documents.mapping(document, ("name", "defaults", "layers"))
        with documents.context("defaults"):
            defaults = canonical(documents.mapping(document.get("defaults") or {}).items())
        entries = document.get("layers")
        if not entries or not isinstance(entries, list):
            raise InputError("there are no layers; list them under the key 'layers'")
        if len(entries) > MAX_LAYERS:
            raise InputError(f"there are more than {MAX_LAYERS} layers; split the file")

        overrides = {} if batch is None else {"batch": batch}
        layers = []
        for number, entry in enumerate(entries, start=1):
            name = entry.get("name") if isinstance(entry, dict) else None
            with documents.context(f"layer {name!r:.60}" if name else f"layer {number}"):
                fields = defaults | canonical(documents.mapping(entry).items()) | overrides
                layers.append(layer_from(fields, f"layer{number}", precision=precision, layout=layout))
        return layers
