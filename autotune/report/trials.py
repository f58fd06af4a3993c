"""Every trial, as CSV or JSON Lines."""

import csv
import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TextIO

from autotune.common.wording import printable
from autotune.report.histories import History
from autotune.selection.choice import subject

#: A spreadsheet evaluates a cell that begins with one of these.
FORMULA = ("=", "+", "-", "@")


def write_jsonl(histories: Sequence[History], file: TextIO) -> None:
    file.writelines(json.dumps(row) + "\n" for row in _rows(histories))


def write_csv(histories: Sequence[History], file: TextIO) -> None:
    """Writes a row for each trial. The shape is spread over columns, and so is the configuration, as `config.NAME`."""
    rows = []
    for row in _rows(histories):
        shape = {key: "x".join(map(str, v)) if isinstance(v, list) else v for key, v in row.pop("shape").items()}
        config = {f"config.{key}": value for key, value in row.pop("config").items()}
        rows.append({"name": row["name"], **shape, **row, **config})
    columns, writer = list(dict.fromkeys(key for row in rows for key in row)), csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(key)) for key in columns] for row in rows)


def _rows(histories: Sequence[History]) -> Iterator[dict[str, Any]]:
    for history in histories:
        about = subject(history.layer.name, history.layer.problem, history.facts)
        best = history.best and history.best.measurement.id
        for trial in history.trials:
            fields = dict(vars(trial))
            created = datetime.fromtimestamp(fields.pop("created_ns") / 1e9, UTC).isoformat()
            ranking = {"confirmed_us": history.confirmed.get(trial.id), "best": trial.id == best}
            yield about | {"created": created} | fields | ranking


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(FORMULA) else text
