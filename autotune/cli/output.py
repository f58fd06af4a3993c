"""Results go to standard output, and everything else to standard error."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autotune.common.progress import note as note
from autotune.common.wording import duration, printable
from autotune.layers import Layer

#: Rows are never wrapped or cut, so that they can be searched and pasted.
UNLIMITED_WIDTH = 100_000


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
