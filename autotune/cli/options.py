"""The options that mean the same in every command, and their conversion."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from autotune.algorithms import registry
from autotune.cli.output import note
from autotune.common import paths
from autotune.common.errors import InputError
from autotune.layers import Layer, locate, parse_shape
from autotune.layers.files import read_network
from autotune.layers.network import Network
from autotune.layers.pruning import with_weights
from autotune.problems.limits import Limits

LAYERS_HELP = "A layers file (YAML, JSON, benchdnn, MIOpenDriver), an ONNX model, or a bundled network such as vgg16."

LayersFile = Annotated[str | None, Option("--layers", metavar="FILE", help=LAYERS_HELP)]
Shapes = Annotated[
    list[str] | None, Option("--shape", metavar="S", help="A layer, such as 1,64,56,56,64,3,3,pad=1. Repeatable.")
]
DeviceName = Annotated[
    str | None,
    Option(
        "--device",
        help="A number from `autotune devices`, part of a name, adb:SERIAL or ssh:HOST. Else AUTOTUNE_DEVICE, or 0.",
    ),
]
DeviceNames = Annotated[
    list[str] | None,
    Option(
        "--device",
        help="A number from `autotune devices`, part of a name, adb:SERIAL, ssh:HOST or all. Repeatable. "
        "Else AUTOTUNE_DEVICE, or 0.",
    ),
]
TlsCaFile = Annotated[Path | None, Option("--tls-ca-file", help="The cluster's certificate authority, as in Dask.")]
TlsCert = Annotated[Path | None, Option("--tls-cert", help="This member's certificate.")]
TlsKey = Annotated[Path | None, Option("--tls-key", help="Its private key.")]
Profile = Annotated[
    str | None,
    Option("--profile", help="Use the search spaces for desktop, mobile or cpu devices, whatever the device is."),
]
Db = Annotated[
    str | None, Option("--db", metavar="FILE|URL", help="The database. Else AUTOTUNE_DB, or one in your data folder.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Batch = Annotated[int | None, Option("--batch", help="Use this batch for every layer.")]
Precision = Annotated[
    str | None, Option("--precision", help="fp32, tf32, fp16 or bf16. Else the layer's own, or fp32.")
]
Layout = Annotated[str | None, Option("--layout", help="nchw, nhwc or nc4hw4. Else the layer's own, or nchw.")]
InputShapes = Annotated[
    list[str] | None,
    Option("--input-shape", metavar="[NAME=]SIZES", help="An ONNX model's input, such as 1x3x224x224. Repeatable."),
]
Sample = Annotated[
    Path | None,
    Option("--sample", metavar="FILE.npz", help="An ONNX model's inputs, for sizes that depend on the data."),
]
ModelFile = Annotated[
    str | None, Option("--model", metavar="FILE.onnx", help="A whole ONNX network, as autotune.Model runs it.")
]
Weights = Annotated[
    Path | None, Option("--weights", metavar="FILE.npz", help="Pruned weights, as arrays named after the layers.")
]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="Load an algorithm of your own. Repeatable.")
]
MaxWorkspace = Annotated[
    str | None, Option("--max-workspace", metavar="BYTES", help="The most scratch memory, such as 0 or 64MiB.")
]
MaxError = Annotated[float | None, Option("--max-error", help="Tighten the precision's error budget.")]
Portable = Annotated[bool, Option("--portable", help="Keep to standard OpenCL C, and so use no tensor cores.")]


def network_from(
    file: str,
    batch: int | None,
    precision: str | None,
    layout: str | None,
    input_shapes: list[str] | None,
    sample: Path | None,
) -> Network:
    """Says which layers of the file are left out, and why."""
    path, bundled = locate(file)
    if bundled:
        note(f"{file} is not a file here, so this is the bundled network {path.stem}")
    network = read_network(path, Network(batch=batch, precision=precision, layout=layout), input_shapes or (), sample)
    if not network.layers and not network.refused:
        raise InputError(f"{path} has no convolution; check that it is the right file")
    for line in network.refusals():
        note(line)
    return network


def layers_from(
    file: str | None,
    shapes: list[str] | None,
    batch: int | None,
    precision: str | None,
    layout: str | None,
    *,
    input_shapes: list[str] | None = None,
    sample: Path | None = None,
    weights: Path | None = None,
) -> list[Layer]:
    if file is None and not shapes:
        raise InputError("no layers were given; use --layers FILE or --shape S")
    if file is None and (input_shapes or sample):
        raise InputError(f"{'--sample' if sample else '--input-shape'} applies only to an ONNX model; leave it out")
    layers = [] if file is None else network_from(file, batch, precision, layout, input_shapes, sample).layers
    layers += [parse_shape(text, batch=batch, precision=precision, layout=layout) for text in shapes or ()]
    if not layers:
        raise InputError(f"{file} has no convolution that autotune can run")
    return with_weights(layers, weights)


def database_to_read(db: str | None) -> paths.Location:
    """Says so if the user named a file that is absent, since the command then answers without it."""
    database = paths.database(db)
    if (db or os.environ.get("AUTOTUNE_DB")) and is_absent(database):
        note(f"warning: {database} does not exist, so none of your own results are used")
    return database


def is_absent(database: paths.Location) -> bool:
    try:
        return isinstance(database, Path) and not database.exists()
    except OSError:  # Opening it names the cause.
        return False


def load_plugins(files: list[Path] | None) -> None:
    for file in files or ():
        registry.load(file)


def limits_from(max_workspace: str | None, max_error: float | None, portable: bool) -> Limits:
    if max_workspace is None:
        return Limits(None, max_error, portable)
    match = re.fullmatch(r"(\d{1,18}(?:\.\d*)?)\s*(?:([kmgt])(i?))?(b?)", max_workspace.strip().lower())
    if not match:
        raise InputError(f"--max-workspace takes a size such as 0, 500000 or 64MiB, not {max_workspace!r:.60}")
    number, prefix, binary, byte = match.groups()
    base = 1000 if byte and not binary else 1024
    return Limits(int(float(number) * base ** " kmgt".index(prefix or " ")), max_error, portable)
