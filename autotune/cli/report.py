"""`autotune report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from autotune.cli import options, stored
from autotune.cli.output import note
from autotune.cli.replacing import replacing
from autotune.common import paths
from autotune.common.progress import progress_if_slow
from autotune.store import Store


@options.grouped
def report(
    layers: options.GivenLayers,
    given_limits: options.GivenLimits,
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    device: stored.Device = None,
    plugins: options.Plugins = None,
    db: options.Db = None,
) -> None:
    """Draw a database's results, or those of some layers, on one page that works offline."""
    from autotune.report.page import page  # It needs an extra.

    options.load_plugins(plugins)
    database, limits = paths.database(db), given_limits.read()
    store = stored.opened(database)
    found = stored.chosen(store, layers, device, limits)
    title = Path(layers.file).stem if layers.file else database.name
    with progress_if_slow("drawing") as update:
        text = page(title, found, list(filter(None, [store, Store.existing(paths.packaged("results.db"))])), update)
    with replacing(out, [layers.file, layers.weights]) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    note(f"Wrote {out}")
