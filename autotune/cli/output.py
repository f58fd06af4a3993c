"""Results go to standard output, and everything else to standard error."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autotune.common import interrupts
from autotune.common.wording import duration, printable
from autotune.layers import Layer

#: Rows are never wrapped or cut, so that they can be searched and pasted.
UNLIMITED_WIDTH = 100_000
PATIENCE_SECONDS, LOG_SECONDS = 2, 30


def note(message: str) -> None:
    """Prints a message with any password struck out, since a URL typed in the wrong place comes back in one."""
    message = re.sub(r"(:/+[^\s:/@]*:)\S*(?=@)|(password=)[^\s&]*", r"\1\2***", message)
    print(printable(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, show_header: bool = True) -> None:
    """Prints a table. A header that starts with `>` is aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=show_header)
    for header in headers:
        table.add_column(header.removeprefix(">"), justify="right" if header.startswith(">") else "left")
    for row in rows:
        table.add_row(*(Text("-" if cell is None else printable(str(cell))) for cell in row))
    Console(width=UNLIMITED_WIDTH).print(table)


def gflops(flops: float, time_us: float | None) -> str | None:
    return f"{flops / time_us / 1000:,.1f}" if time_us else None


def stored_time(report: Mapping[str, Any]) -> str | None:
    """The time in a choice's report, marked if the kernel has changed since it was measured."""
    text = duration(report["time_us"])
    return f"{text} (old)" if report["outdated"] else text


def label(layer: Layer) -> str:
    return layer.name if layer.count == 1 else f"{layer.name} (x{layer.count})"


@contextmanager
def progress_bar(delay: float = 0) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the share done and a remark. Nothing is shown for the first `delay` seconds.

    In a log, the bar is a line for each tenth, and one for each `LOG_SECONDS` without that.
    """
    console, started = Console(stderr=True), time.monotonic()
    remarks = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn(), remarks)
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, tenths, logged = bar.add_task("starting", total=1, visible=not delay), 0, started

        def update(done: float, remark: str) -> None:
            nonlocal tenths, logged
            interrupts.raise_lost()
            if (now := time.monotonic()) < started + delay:
                return
            bar.update(task, completed=done, description=printable(remark), visible=True)
            if not console.is_terminal and (int(10 * done) > tenths or now > logged + LOG_SECONDS):
                tenths, logged = int(10 * done), now
                note(f"[{'#' * tenths:10}] {done:4.0%}  {remark}")

        yield update


@contextmanager
def progress_if_slow(remark: str) -> Iterator[Callable[[float], None]]:
    """A bar for a step that is usually quick."""
    with progress_bar(PATIENCE_SECONDS) as update:
        yield lambda done: update(done, remark)
