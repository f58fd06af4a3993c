"""`autotune best`."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any

from typer import Option

from autotune.cli import options
from autotune.cli.listing import listing
from autotune.cli.output import label, note, print_json, print_table, stored_time
from autotune.common.wording import duration, relative_error, settings, size, some_of
from autotune.layers import Layer
from autotune.selection import Choice, Selector
from autotune.selection.recorded import attached_or_recorded
from autotune.selection.stored import StoredCandidate


@options.grouped
def best(
    layers: options.GivenLayers,
    given_limits: options.GivenLimits,
    device: options.DeviceName = None,
    profile: options.Profile = None,
    exact: Annotated[bool, Option("--exact", help="Fail unless the result was tuned or shipped.")] = False,
    code: Annotated[bool, Option("--code", help="Print the OpenCL source.")] = False,
    top: Annotated[
        int | None, Option(metavar="N", min=1, max=10**6, help="List the N fastest measured configurations.")
    ] = None,
    plugins: options.Plugins = None,
    db: options.Db = None,
    json: options.Json = False,
) -> None:
    """Show what the library would use for a shape, or for each layer of a file."""
    options.load_plugins(plugins)
    found = layers.read()
    limits = given_limits.read()
    database = options.database_to_read(db)
    selector = Selector.open(attached_or_recorded(device, database).with_profile(profile), limits, database)
    choices = [selector.select(layer.problem, exact=exact) for layer in found]
    single = layers.file is None and len(found) == 1
    reports = [
        choice.report(layer.name)
        | ({"top": _fastest(selector, choice, top)} if top else {})
        | ({"code": [{"source": one.text, "options": one.options} for one in choice.plan.programs]} if code else {})
        for layer, choice in zip(found, choices, strict=True)
    ]
    if json:
        return print_json(reports[0] if single else reports)
    if code:
        return print("\n".join(map(listing, reports, choices)), end="")
    if single:
        _print_choice(found[0], choices[0])
    else:
        _print_choices(found, choices)
    if top:
        _print_top(reports)
    if any(choice.outdated for choice in choices):
        note("An old time was measured before the kernel changed. `autotune db refresh` renews those in your database.")


def _fastest(selector: Selector, choice: Choice, count: int) -> list[dict[str, Any]]:
    """The choice, and the next best that could serve from the database that it came from."""
    if choice.stored is None:
        return []
    problem, facts = choice.stored.as_measured.algorithm.problem, selector.device.facts
    if choice.source == "shipped":
        assert selector.shipped
        results = selector.shipped.across_drivers(problem, facts, lambda ranking: ranking.results)
    else:
        assert selector.user
        results = selector.user.ranking(problem, selector.tuned_under(problem)).results
    others = (entry for entry in results if entry.measurement != choice.stored.winner.measurement)
    rivals = islice(selector.usable(selector.fitter(problem), others), count - 1)
    return [_entry(one) for one in (choice.stored, *rivals)]


def _entry(stored: StoredCandidate) -> dict[str, Any]:
    winner = stored.winner
    return {
        **{"algorithm": stored.algorithm.name, "config": stored.algorithm.config, "time_us": winner.time_us},
        **{"prepare_us": winner.measurement.prepare_us, "error": winner.measurement.error},
        **{"workspace_bytes": stored.plan.workspace_bytes, "confirmed": winner.confirmed, "outdated": stored.outdated},
    }


def _print_top(reports: Sequence[dict[str, Any]]) -> None:
    rows = []
    for report in reports:
        for rank, one in enumerate(report["top"], start=1):
            timed = stored_time(one), "round" if one["confirmed"] else "once"
            costs = relative_error(one["error"]), size(one["workspace_bytes"])
            rows.append((report["name"], rank, one["algorithm"], *timed, *costs, settings(one["config"])))
    if rows:
        print()
        print_table(("layer", ">rank", "algorithm", ">time", "timed", ">error", ">workspace", "config"), rows)
    if untuned := [report["name"] for report in reports if not report["top"]]:
        note(f"No rivals, because nothing was measured: {some_of(untuned)}")


def _print_choice(layer: Layer, choice: Choice) -> None:
    report = choice.report(layer.name)
    rows = {
        "shape": f"{layer.problem}, {report['precision']}, {report['layout']}",
        "device": f"{report['device']}, driver {report['driver']}",
        "algorithm": report["algorithm"],
        "config": settings(report["config"]),
        "source": f"{choice.source}: {choice.reason}",
        "time": stored_time(report),
        "preparing": duration(report["prepare_us"]),
        "error": relative_error(report["error"]) or "not checked yet; the first call checks it",
        "workspace": size(report["workspace_bytes"]),
        "trials": report["trials"],
    }
    print_table(("", ""), rows.items(), show_header=False)


def _print_choices(layers: Sequence[Layer], choices: Sequence[Choice]) -> None:
    rows = []
    for layer, choice in zip(layers, choices, strict=True):
        report = choice.report(layer.name)
        figures = (stored_time(report), relative_error(report["error"]), size(report["workspace_bytes"]))
        source = f"nearest: {choice.reason}" if choice.source == "nearest" else choice.source
        rows.append((label(layer), choice.algorithm.name, *figures, source))
    print_table(("layer", "algorithm", ">time", ">error", ">workspace", "source"), rows)
