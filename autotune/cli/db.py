"""`autotune db`."""

import sys
from collections import Counter
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from autotune.algorithms import ALGORITHMS
from autotune.cli import options, stored
from autotune.cli.output import note, print_json, print_table
from autotune.cli.refresh import refresh
from autotune.cli.replacing import replacing
from autotune.common import paths
from autotune.common.errors import InputError, unknown
from autotune.common.progress import progress_if_slow
from autotune.common.wording import rate, size
from autotune.plans.facts import Facts
from autotune.plans.outcome import Status
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.report import trials
from autotune.report.histories import History, histories
from autotune.selection.fitting import Fitter
from autotune.store import Measurement, Store, upkeep

app = typer.Typer(help="Summarise, refresh, merge, export or prune a database.", rich_markup_mode=None)
app.command()(refresh)

SUFFIXES = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".db": "optuna",
    ".sqlite": "optuna",
    ".sqlite3": "optuna",
}
WRITERS = {"csv": trials.write_csv, "jsonl": trials.write_jsonl}


@app.command()
def info(plugins: options.Plugins = None, db: options.Db = None, json: options.Json = False) -> None:
    """Summarise a database, with a row for each device."""
    options.load_plugins(plugins)
    store = stored.opened(database := paths.database(db))
    with progress_if_slow("reading the trials") as update:
        found = histories(store, None, lambda *pair: True, Limits(), update)
    devices = [_summary(store, facts, [one for one in found if one.facts == facts]) for facts in store.devices()]
    schema, count = store.database.schema(), database.stat().st_size if isinstance(database, Path) else None
    if json:
        return print_json({"database": str(database), "schema": schema, "bytes": count, "devices": devices})
    about = {"database": database, "schema": schema, "size": count and size(count)}
    print_table(("", ""), about.items(), show_header=False)
    print()
    counts = "problems", "tuned", "outdated", "trials", "failed"
    rows = []
    for device in devices:
        ceilings = device["flops"] and f"{rate(device['flops'], 'FLOP/s')}, {rate(device['bandwidth'], 'B/s')}"
        rows.append([*(device[key] for key in ("device", "driver", *counts, "last_trial")), ceilings])
    print_table(("device", "driver", *(f">{key}" for key in counts), "last trial", "ceilings"), rows)


def _summary(store: Store, facts: Facts, found: list[History]) -> dict[str, Any]:
    tried, ceilings = [trial for history in found for trial in history.trials], store.ceilings(facts)
    last_ns = max((trial.created_ns for trial in tried), default=None)
    return {
        **{"device": facts.name, "driver": facts.driver, "problems": len(found)},
        "tuned": sum(bool(history.best) and not history.outdated for history in found),
        "outdated": sum(history.outdated for history in found),
        **{"trials": len(tried), "failed": sum(trial.status != Status.OK for trial in tried)},
        "last_trial": last_ns and datetime.fromtimestamp(last_ns // 10**9).astimezone().isoformat(),
        **{"flops": ceilings and ceilings.flops, "bandwidth": ceilings and ceilings.bandwidth},
    }


@app.command()
def merge(
    sources: Annotated[list[str], Argument(help="Files or URLs. They are only read.")],
    db: options.Db = None,
    json: options.Json = False,
) -> None:
    """Add other databases' results to yours. Doing it again, or in another order, changes nothing."""
    if not all(sources):
        raise InputError("a source is empty; give files or URLs")
    opened = [stored.opened(paths.database(source)) for source in sources]
    target = Store.create(database := paths.database(db))
    note(f"Merging into {database}")
    rows = []
    for source in opened:
        with progress_if_slow(f"merging {source.database.location}") as update:
            rows.append({"source": str(source.database.location), "new_trials": upkeep.merge(source, target, update)})
    if json:
        return print_json(rows)
    print_table(("source", ">new trials"), [list(row.values()) for row in rows])


@app.command()
@options.grouped
def export(
    layers: options.GivenLayers,
    out: Annotated[Path | None, Option(help="The file to write. Else standard output.")] = None,
    form: Annotated[
        str | None, Option("--format", help="csv, jsonl or optuna. Else by the file's suffix (.db for optuna), or csv.")
    ] = None,
    device: stored.Device = None,
    plugins: options.Plugins = None,
    db: options.Db = None,
    json: Annotated[bool, Option("--json", help="The same as --format jsonl.")] = False,
) -> None:
    """Write every trial as CSV, JSON Lines, or studies for optuna-dashboard."""
    out = None if out == Path("-") else out
    form = (form or ("jsonl" if json else SUFFIXES.get(out.suffix.lower()) if out else "csv") or "").lower()
    if not form:
        raise InputError(f"the name {out} does not say which format to write; give --format csv, jsonl or optuna")
    if form not in SUFFIXES.values():
        raise unknown("format", form, dict.fromkeys(SUFFIXES.values()))
    if out is None and form not in WRITERS:
        raise InputError("Optuna studies are a file; give --out studies.db")
    options.load_plugins(plugins)
    store = stored.opened(paths.database(db))
    found = stored.chosen(store, layers, device, Limits())
    if out is None:
        return WRITERS[form](found, sys.stdout)
    with replacing(out, [layers.file, layers.weights]) as draft:
        if form in WRITERS:
            with draft.open("w", encoding="utf-8", newline="") as text:
                WRITERS[form](found, text)
        else:
            from autotune.report.studies import write_studies  # Optuna is slow to load.

            write_studies(found, draft)
    hint = "" if form in WRITERS else f". Open it with: optuna-dashboard sqlite:///{out}"
    note(f"Wrote {sum(len(history.trials) for history in found)} trials to {out}{hint}")


@app.command()
def prune(
    losers: Annotated[bool, Option("--losers", help="Also remove losing trials of the current kernels.")] = False,
    device: stored.Device = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    plugins: options.Plugins = None,
    db: options.Db = None,
    json: options.Json = False,
) -> None:
    """Remove interrupted trials, and those of kernels that have since changed. Winners always stay."""
    options.load_plugins(plugins)
    store = stored.opened(database := paths.database(db))
    devices = stored.devices_meant(store, device)
    pairs = [pair for pair in store.searched() if pair[1] in devices]
    found = []
    with progress_if_slow("reading the trials") as update:
        for pair in pairs:
            found.append(upkeep.surplus(store, *pair, partial(_unwanted, *pair, losers)))
            update(len(found) / len(pairs))
    counts = Counter((one.facts.name, one.facts.driver, trial.algorithm) for one in found for trial in one.trials)
    keys, rows = ("device", "driver", "algorithm", "trials"), [(*key, count) for key, count in sorted(counts.items())]
    if json:
        print_json([dict(zip(keys, row, strict=True)) for row in rows])
    elif rows:
        print_table((*keys[:-1], ">trials to remove"), rows)

    if not rows:
        return note(f"There is nothing to remove from {database}")
    if not yes and not _agrees(f"Remove these {counts.total()} trials from {database}?"):
        return note("Nothing was removed. To remove without being asked, give --yes.")
    store = Store.create(database)
    removed = sum(upkeep.remove(store, one) for one in found if one.trials)
    store.database.compact()
    note(f"Removed {removed} trials")


def _unwanted(problem: Problem, facts: Facts, losers: bool, trial: Measurement) -> bool:
    """Whether a trial may be pruned. Without its plugin, there is no telling whether it is outdated."""
    return losers or (trial.algorithm in ALGORITHMS and not Fitter(problem, facts, Limits(), {}).current(trial))


def _agrees(question: str) -> bool:
    sys.stdout.flush()
    note(f"{question} [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
