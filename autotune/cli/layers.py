"""`autotune layers`."""

from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option

from autotune.cli import options
from autotune.cli.output import print_json, print_table
from autotune.common.errors import InputError
from autotune.common.wording import printable
from autotune.layers import Layer, native
from autotune.layers.pruning import with_weights


def layers(
    file: Annotated[str, Argument(help=options.LAYERS_HELP)],
    batch: options.Batch = None,
    input_shapes: options.InputShapes = None,
    sample: options.Sample = None,
    weights: options.Weights = None,
    precision: options.Precision = None,
    layout: options.Layout = None,
    yaml: Annotated[bool, Option("--yaml", help="Print a layers file.")] = False,
    json: options.Json = False,
) -> None:
    """Show what was read from a layers file or a model."""
    if yaml and json:
        raise InputError("give either --yaml or --json")
    network = options.GivenLayers(file, None, batch, input_shapes, sample, weights, precision, layout).network(file)
    found = with_weights(network.layers, weights)
    if yaml:
        left_out = (printable(f"# Left out, because {reason}: {name}") + "\n" for name, reason in network.refused)
        print("".join(left_out) + native.as_yaml(found), end="")
    elif json:
        print_json([native.spelled_out(layer) for layer in found])
    else:
        _print_layers(found)


def _print_layers(layers: Sequence[Layer]) -> None:
    rows = [
        (layer.name, problem, problem.precision, problem.layout, layer.count, f"{problem.flops / 1e9:.3f}")
        for layer in layers
        for problem in [layer.problem]
    ]
    print_table(("layer", "shape", "precision", "layout", ">count", ">GFLOP"), rows)
