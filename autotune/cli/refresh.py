"""`autotune db refresh`."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

from autotune.cli import options, stored
from autotune.cli.output import note, print_json, print_table
from autotune.common import paths
from autotune.common.errors import AutotuneError, InputError
from autotune.common.progress import progress_bar
from autotune.common.wording import duration, some_of
from autotune.devices import choose_device
from autotune.layers import Layer
from autotune.plans.facts import Facts
from autotune.plans.outcome import Status
from autotune.problems.convolution import Problem
from autotune.report.histories import stored_layers
from autotune.runners.base import Timeouts
from autotune.selection.choice import subject
from autotune.store import Store
from autotune.tuning import LocalMeasurer
from autotune.tuning.refresh import Refreshed, Refresher


@options.grouped
def refresh(
    given: options.GivenLayers,
    device: options.DeviceName = None,
    fastest: Annotated[
        bool, Option("--fastest", help="Only the winners that serve with no limit on workspace, error or portability.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Also the winners whose kernels have not changed.")] = False,
    plugins: options.Plugins = None,
    db: options.Db = None,
    json: options.Json = False,
) -> None:
    """Check and time again the winners whose kernels or driver have changed. It searches nothing."""
    options.load_plugins(plugins)
    named, wanted = stored.layers_meant(given)
    database, chosen = paths.database(db), choose_device(device)
    source = stored.opened(database)
    problems = {problem for problem, facts in source.tuned() if facts.name == chosen.facts.name and wanted(problem)}
    if not problems and (named or any(given.overrides.values())):
        raise InputError(
            f"{database} has no winner of these layers on {chosen.facts.name}; "
            "give --device, --batch, --precision and --layout as for run"
        )
    layers = stored_layers(source, named, problems)
    if untuned := [layer.name for layer in named or () if not layer.problem.variants_among(problems)]:
        note(f"Left out, because it has no winner: {some_of(untuned)}")

    results = []
    if layers:
        store = Store.create(database)
        note(f"Refreshing {len(layers)} layer(s) on {chosen.facts.name}, driver {chosen.facts.driver}, in {database}")
        try:
            with LocalMeasurer(chosen, Timeouts()) as measurer, progress_bar() as update:
                results = Refresher(store, chosen, measurer, fastest=fastest, fresh=fresh).run(
                    [layer.problem for layer in layers],
                    lambda now: update(now.done, ", ".join([f"{now.trials} winners", *now.setbacks])),
                )
        except KeyboardInterrupt:
            note("Interrupted. The finished layers are saved, and the same command resumes.")
            raise
    else:
        note(f"{database} has no winner on {chosen.facts.name}. For another device, give --device.")

    changed = [(layer, result) for layer, result in zip(layers, results, strict=True) if result.trials]
    if json:
        print_json([_report(layer, chosen.facts, result) for layer, result in changed])
    elif changed:
        _print_table(changed)
    _summarise(layers, results)


def _report(layer: Layer, facts: Facts, result: Refreshed) -> dict[str, Any]:
    before, after = result.before, result.after
    return {
        **subject(layer.name, layer.problem, facts),
        **{"algorithm": after and after.algorithm.name, "config": after and after.algorithm.config},
        **{"time_us": after and after.winner.time_us, "old_time_us": before and before.winner.time_us},
        "measured": len(result.trials),
        "failures": [
            {key: getattr(trial, key) for key in ("algorithm", "config", "status", "reason")}
            for trial in result.failures
        ],
    }


def _print_table(changed: Sequence[tuple[Layer, Refreshed]]) -> None:
    rows = []
    for layer, result in changed:
        old_us, new_us = (stored.winner.time_us if stored else None for stored in (result.before, result.after))
        times = duration(old_us), duration(new_us), f"{new_us / old_us - 1:+.1%}" if old_us and new_us else None
        algorithm = result.after.algorithm.name if result.after else "(failed)"
        rows.append((layer.name, _kind(layer.problem), algorithm, *times, len(result.trials), len(result.failures)))
    print_table(("layer", "kind", "algorithm", ">old time", ">time", ">change", ">measured", ">failed"), rows)


def _summarise(layers: Sequence[Layer], results: Sequence[Refreshed]) -> None:
    """Reports the failures, and raises if a layer's winners all failed or one could not be measured."""
    unfinished = 0
    for layer, result in zip(layers, results, strict=True):
        name = f"{layer.name} ({_kind(layer.problem)})"
        for trial in result.failures:
            note(f"{name}: a {trial.algorithm} winner is {trial.status}: {trial.reason}")
        if not result.after:
            note(f"{name}: no stored configuration can serve; load its plugin, or tune it again")
        interrupted = any(trial.status == Status.INTERRUPTED for trial in result.failures)
        unfinished += interrupted or bool(result.before and not result.after)
    measured, failed = sum(len(one.trials) for one in results), sum(len(one.failures) for one in results)
    note(f"Measured {measured} winner(s), of which {failed} failed" if measured else "There is nothing to refresh")
    if unfinished:
        raise AutotuneError(f"{unfinished} layer(s) could not be refreshed; tune them again with autotune run")


def _kind(problem: Problem) -> str:
    words = f"batch {problem.batch}", problem.precision, problem.layout, problem.sparsity * problem.pruned
    return ", ".join(filter(None, (*words, str(problem.epilogue))))
