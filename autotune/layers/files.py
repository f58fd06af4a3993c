"""Finds a layers file or a bundled network, and the reader for its format."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from autotune.common import documents
from autotune.common.errors import InputError, extra
from autotune.layers import foreign, native
from autotune.layers.layer import Layer
from autotune.layers.network import MAX_LAYERS, Network

__all__ = ["MAX_LAYERS", "bundled_networks", "locate", "read_layers", "read_network"]

NETWORKS = Path(__file__).parent / "networks"
CHECKPOINTS = (".pt", ".pth", ".ckpt", ".safetensors", ".h5", ".keras", ".tflite")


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
    source: str | os.PathLike[str],
    *,
    batch: int | None = None,
    precision: str | None = None,
    layout: str | None = None,
    input_shapes: Sequence[str] = (),
    sample: Path | None = None,
) -> list[Layer]:
    """The layers of a file or a bundled network, with a warning for any that cannot be run."""
    network = read_network(source, Network(batch=batch, precision=precision, layout=layout), input_shapes, sample)
    with documents.context(source):
        return network.runnable()


def read_network(
    source: str | os.PathLike[str], network: Network, input_shapes: Sequence[str] = (), sample: Path | None = None
) -> Network:
    """Fills `network` from a file in any of the formats."""
    path, _ = locate(source)
    with documents.context(path):
        if path.suffix.lower() == ".onnx":
            with extra("onnx"):
                from autotune.layers import onnx_model
            onnx_model.read(path, network, input_shapes, sample)
        elif path.suffix.lower() in CHECKPOINTS:
            raise InputError("it holds a framework's own model; export it to ONNX, or use autotune.torch.layers")
        elif input_shapes or sample:
            given = "a sample" if sample else "an input shape"
            raise InputError(f"{given} applies only to an ONNX model; leave it out")
        else:
            _read_text(documents.contents(path), path.suffix.lower(), network)
    return network


def _read_text(data: bytes, suffix: str, network: Network) -> None:
    if suffix not in (".yaml", ".yml", ".json"):
        text = data.decode(json.detect_encoding(data), errors="replace")
        if read := foreign.reader_for(text):
            return read(text, network)
    native.read(data, network)
