"""The list of commands."""

import importlib.metadata
from typing import Annotated

import typer

from autotune.cli import bench, best, check, db, devices, export, layers, report, run, spaces, worker

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    devices.devices,
    check.check,
    layers.layers,
    run.run,
    best.best,
    bench.bench,
    export.export,
    report.report,
    spaces.spaces,
    worker.worker,
):
    app.command()(command)
app.add_typer(db.app, name="db")


@app.callback(invoke_without_command=True)
def autotune(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Tunes OpenCL convolution kernels for your device, and keeps the winners in a database."""
    if version:
        print(f"autotune {importlib.metadata.version('opencl-autotune')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
