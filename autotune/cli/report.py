"""`autotune report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from autotune.cli import options, stored
from autotune.cli.output import note, progress_if_slow
from autotune.cli.replacing import replacing
from autotune.common import paths
from autotune.store import Store


def report(
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    file: options.LayersFile = None,
    shapes: options.Shapes = None,
    device: stored.Device = None,
    batch: options.Batch = None,
    input_shapes: options.InputShapes = None,
    weights: options.Weights = None,
    precision: options.Precision = None,
    layout: options.Layout = None,
    max_workspace: options.MaxWorkspace = None,
    max_error: options.MaxError = None,
    portable: options.Portable = False,
    plugins: options.Plugins = None,
    db: options.Db = None,
) -> None:
    """Draw a database's results, or those of some layers, on one page that works offline."""
    from autotune.report.page import page  # It needs an extra.

    options.load_plugins(plugins)
    database, limits = paths.database(db), options.limits_from(max_workspace, max_error, portable)
    store = stored.opened(database)
    found = stored.chosen(
        store, file, shapes, device, batch, precision, layout, limits, input_shapes=input_shapes, weights=weights
    )
    title = Path(file).stem if file else database.name
    with progress_if_slow("drawing") as update:
        text = page(title, found, list(filter(None, [store, Store.existing(paths.packaged("results.db"))])), update)
    with replacing(out, [file, weights]) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    note(f"Wrote {out}")
