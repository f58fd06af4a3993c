"""The options that mean the same in every command, and their conversion."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from autotune.algorithms import registry
from autotune.cli.output import note
from autotune.common import paths
from autotune.common.errors import InputError
from autotune.graph.listing import read_as_run
from autotune.layers import Layer, locate, parse_shape
from autotune.layers.network import Network
from autotune.layers.pruning import with_weights
from autotune.problems.limits import Limits

LAYERS_HELP = "A layers file (YAML, JSON, benchdnn, MIOpenDriver), an ONNX model, or a bundled network such as vgg16."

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
    str | None, Option("--precision", help="fp32, tf32, fp16, bf16 or int8. Else the layer's own, or fp32.")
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
Outputs = Annotated[
    list[str] | None,
    Option("--output", metavar="NAME", help="A tensor of --model to compute, in place of its outputs. Repeatable."),
]
Weights = Annotated[
    Path | None, Option("--weights", metavar="FILE.npz", help="Pruned weights, as arrays named after the layers.")
]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="Load an algorithm of your own. Repeatable.")
]


@dataclass(frozen=True)
class GivenLayers:
    """The options that say which layers are meant."""

    file: Annotated[str | None, Option("--layers", metavar="FILE", help=LAYERS_HELP)] = None
    shapes: Annotated[
        list[str] | None, Option("--shape", metavar="S", help="A layer, such as 1,64,56,56,64,3,3,pad=1. Repeatable.")
    ] = None
    batch: Batch = None
    input_shapes: InputShapes = None
    sample: Sample = None
    weights: Weights = None
    precision: Precision = None
    layout: Layout = None

    @property
    def overrides(self) -> dict[str, Any]:
        return {"batch": self.batch, "precision": self.precision, "layout": self.layout}

    def network(self, file: str) -> Network:
        """Reads a file, and says which of its layers are left out, and why."""
        path, bundled = locate(file)
        if bundled:
            note(f"{file} is not a file here, so this is the bundled network {path.stem}")
        network = read_as_run(path, Network(**self.overrides), self.input_shapes or (), self.sample)
        if not network.layers and not network.refused:
            raise InputError(f"{path} has no convolution; check that it is the right file")
        for line in network.refusals():
            note(line)
        return network

    def read(self) -> list[Layer]:
        if self.file is None and not self.shapes:
            raise InputError("no layers were given; use --layers FILE or --shape S")
        if self.file is None and (self.input_shapes or self.sample):
            option = "--sample" if self.sample else "--input-shape"
            raise InputError(f"{option} applies only to an ONNX model; leave it out")
        layers = [] if self.file is None else self.network(self.file).layers
        layers += [parse_shape(text, **self.overrides) for text in self.shapes or ()]
        if not layers:
            raise InputError(f"{self.file} has no convolution that autotune can run")
        return with_weights(layers, self.weights)


@dataclass(frozen=True)
class GivenLimits:
    """The options that say what a caller will accept."""

    max_workspace: Annotated[
        str | None, Option(metavar="BYTES", help="The most scratch memory, such as 0 or 64MiB.")
    ] = None
    max_error: Annotated[float | None, Option(help="Tighten the precision's error budget.")] = None
    portable: Annotated[bool, Option("--portable", help="Keep to standard OpenCL C, and so use no tensor cores.")] = (
        False
    )

    def read(self) -> Limits:
        return Limits(None if self.max_workspace is None else _bytes(self.max_workspace), self.max_error, self.portable)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of a command's `GivenLayers` and `GivenLimits` as options of the command."""
    parameters = inspect.signature(command).parameters
    groups = {name: one.annotation for name, one in parameters.items() if one.annotation in (GivenLayers, GivenLimits)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def spread(**given: Any) -> None:
        made = {name: group(**{key: given.pop(key) for key in members[name]}) for name, group in groups.items()}
        command(**given, **made)

    every = (member for name, one in parameters.items() for member in members.get(name, {name: one}).values())
    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in every])
    vars(spread)["__signature__"] = signature
    spread.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
    return spread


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


def refuse_outputs(outputs: Sequence[str] | None) -> None:
    """For a command that was given layers, and no model."""
    if outputs:
        raise InputError("--output applies only to --model; leave it out")


def load_plugins(files: list[Path] | None) -> None:
    for file in files or ():
        registry.load(file)


def _bytes(size: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,18}(?:\.\d*)?)\s*(?:([kmgt])(i?))?(b?)", size.strip().lower())):
        raise InputError(f"--max-workspace takes a size such as 0, 500000 or 64MiB, not {size!r:.60}")
    number, prefix, binary, byte = match.groups()
    base: int = 1000 if byte and not binary else 1024
    return int(float(number) * base ** " kmgt".index(prefix or " "))
