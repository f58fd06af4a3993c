"""`autotune export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from autotune.cli import options
from autotune.cli.model import GivenModel
from autotune.cli.output import label, note, print_json, print_table, stored_time
from autotune.common.wording import size
from autotune.export import Bundle, write
from autotune.selection import Selector
from autotune.selection.recorded import attached_or_recorded


@options.grouped
def export(
    layers: options.GivenLayers,
    given_limits: options.GivenLimits,
    out: Annotated[Path, Option("--out", metavar="DIR", help="The folder to write.", readable=False)],
    model: options.ModelFile = None,
    outputs: options.Outputs = None,
    name: Annotated[str | None, Option(help="What the C names start with. Else the layers file's name.")] = None,
    device: options.DeviceName = None,
    profile: options.Profile = None,
    exact: Annotated[bool, Option("--exact", help="Fail unless every layer was tuned or shipped.")] = False,
    plugins: options.Plugins = None,
    db: options.Db = None,
    json: options.Json = False,
) -> None:
    """Write the selected kernels, or a whole model, as a C library that needs no Python."""
    options.load_plugins(plugins)
    limits, database = given_limits.read(), options.database_to_read(db)
    if model is not None:
        given = GivenModel(model, layers, limits, outputs=outputs)
        selector = Selector.open(attached_or_recorded(device, database).with_profile(profile), limits, database)
        return given.export(selector, out, name or Path(model).stem, exact=exact, json=json)
    options.refuse_outputs(outputs)
    found = layers.read()
    chosen = attached_or_recorded(device, database).with_profile(profile)
    selector = Selector.open(chosen, limits, database)
    choices = {
        problem: selector.select(problem, exact=exact, check=chosen.handle is not None)
        for problem in dict.fromkeys(layer.problem for layer in found)
    }
    bundle = Bundle(name or Path(layers.file or "net").stem, found, [choices[layer.problem] for layer in found])
    write(bundle, out.expanduser())

    reports = bundle.reports()
    if json:
        print_json(reports)
    else:
        rows = [
            (label(layer), row["identifier"], row["algorithm"], row["source"], stored_time(row))
            for layer, row in zip(found, reports, strict=True)
        ]
        print_table(("layer", "in C", "algorithm", "source", ">time"), rows)
    note(f"Wrote {out} for {chosen.facts.name}. The layers share {size(bundle.workspace_bytes)} of scratch.")
    if untuned := sum(row["source"] not in ("tuned", "shipped") for row in reports):
        note(f"{untuned} layer(s) are not tuned for this device; `autotune run` makes them faster.")
    if unchecked := sum(not row["verified"] for row in reports):
        note(f"{unchecked} layer(s) were never checked on this device and driver; attach it and export again.")
