"""The report on layers: their winners, and how the search went."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from autotune.common import wording
from autotune.plans.outcome import Status
from autotune.report import charts, drawing
from autotune.report.histories import History
from autotune.report.rendering import rendered
from autotune.report.views import View, device_names, views
from autotune.store import Store


def page(
    title: str,
    histories: Sequence[History],
    stores: Sequence[Store],
    report: Callable[[float], None] = lambda done: None,
) -> str:
    """The report's HTML. The devices' ceilings come from `stores`, and `report` gets the share that is done."""
    tried: Counter[str] = Counter()
    for number, history in enumerate(histories, start=1):  # Ranking the trials takes about half of the time.
        tried.update(trial.algorithm for trial in history.counted)
        report(number / len(histories) / 2)
    found, names = views(histories, stores), device_names([history.facts for history in histories])
    won = Counter(history.best.measurement.algorithm for history in histories if history.best)
    styles = drawing.styles(sorted(tried, key=lambda name: (-won[name], -tried[name], name)))
    figures, layers = [], []
    for number, view in enumerate(found, start=1):
        figures.append(_figures(view, styles) | {"devices": charts.devices(view, histories, names)})
        layers.append([_layer_figures(history, styles) for history in view.histories])
        report((1 + number / len(found)) / 2)

    drawn = {"views": figures, "layers": layers}
    return rendered("layers.html", title, views=found, names=names, headlines=_headlines, figures=drawn)


def _figures(view: View, styles: charts.Styles) -> dict[str, Any]:
    return {
        "times": charts.time_by_algorithm(view, styles),
        "gain": charts.gain(view, styles),
        "roofline": charts.roofline(view, styles),
        "progress": charts.progress(view),
        "importance": charts.importance(view, styles),
        "workspace": charts.workspace(view),
        "failures": charts.failures(view, styles),
    }


def _layer_figures(history: History, styles: charts.Styles) -> dict[str, Any]:
    return {"trials": charts.layer_progress(history, styles), "memory": charts.layer_workspace(history, styles)}


def _headlines(view: View) -> dict[str, object]:
    """A figure for each caption."""
    statuses = Counter(trial.status for history in view.histories for trial in history.counted)
    timed = [(history.layer, history.best.time_us) for history in view.histories if history.best]
    found: dict[str, object] = {"distinct layers" if len(view.histories) > 1 else "layer": len(view.histories)}
    if total_us := sum(layer.count * time_us for layer, time_us in timed):
        flops = sum(layer.count * layer.problem.flops for layer, _ in timed)
        count = sum(layer.count for layer, _ in timed)
        found[f"for {count} convolutions" if count > 1 else "for one call"] = drawing.duration(total_us)
        found["by the textbook's count"] = wording.rate(1e6 * flops / total_us, "FLOP/s")
    if gains := [history.gain for history in view.histories if history.gain]:
        found["the default's speed (geometric mean)"] = f"{statistics.geometric_mean(gains):.2f}×"
    found[f"trials, {statuses.total() - statuses[Status.OK]:,} set aside"] = f"{statuses.total():,}"
    return found
