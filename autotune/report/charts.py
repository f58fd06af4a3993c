"""The report's charts. `styles` gives each algorithm one colour and symbol throughout."""

import itertools
import math
import statistics
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from autotune.common.wording import rate, settings, size
from autotune.plans.facts import Facts
from autotune.plans.outcome import Status
from autotune.report import analysis, drawing
from autotune.report.drawing import ACCENT, INK, Spec, axis, duration, figure, line, log_axis, remark, series, text
from autotune.report.histories import History
from autotune.report.views import View
from autotune.store import Winner

Styles = Mapping[str, Spec]

#: How many parameters of each algorithm are shown, and of how many trials of a layer the configuration.
PARAMETERS, DETAILED = 4, 20
FAILURES = [status for status in Status if status != Status.OK]


def time_by_algorithm(view: View, styles: Styles) -> Spec:
    traces, times = [], []
    for name, style in styles.items():
        points, won = [], []
        for row, (label, history) in enumerate(view.rows.items()):
            if entry := next((entry for entry in history.ranked if entry.measurement.algorithm == name), None):
                points.append((entry.time_us, row, _described(entry, label)))
                won.append(entry is history.best)
                times.append(entry.time_us)
        emphasis = {"size": [13 if one else 9 for one in won], "opacity": [1 if one else 0.7 for one in won]}
        outline = {"line": {"color": INK, "width": [int(one) for one in won]}}
        traces.append(series(name, points, mode="markers", marker=style | emphasis | outline))
    return figure(traces, _time_axis(times), drawing.rows_axis(list(view.rows)), **_rows_layout(view))


def gain(view: View, styles: Styles) -> Spec:
    points, colours = [], []
    for row, (label, history) in enumerate(view.rows.items()):
        if history.gain and history.best:
            times = f"{duration(history.gain * history.best.time_us)} to {duration(history.best.time_us)}"
            points.append((history.gain, row, text(label, times)))
            colours.append(styles[history.best.measurement.algorithm]["color"])
    figures = {"texttemplate": "%{x:.2f}×", "textposition": "outside", "cliponaxis": False, "width": 0.6}
    bars = series("gain", points, type="bar", orientation="h", marker={"color": colours}, **figures)
    x = axis("the default's time over the winner's", range=[0, 1.2 * max((x for x, _, _ in points), default=1)])
    one = {"type": "line", "x0": 1, "x1": 1, "yref": "paper", "y0": 0, "y1": 1, "line": {"color": INK, "width": 1}}
    layout = {"showlegend": False, "shapes": [one] if points else [], **_rows_layout(view)}
    y = drawing.rows_axis(list(view.rows), showticklabels=False)
    return figure([bars], x, y, empty="Today's default was not measured.", **layout)


def roofline(view: View, styles: Styles) -> Spec:
    points: dict[tuple[str, bool], list[tuple[float, float, str]]] = {}
    for label, history in view.tuned.items():
        intensity = analysis.intensity(history.layer.problem)
        assert history.best
        hover = text(label, rate(history.flops, "FLOP/s"), f"{intensity:.1f} FLOP for each byte")
        kind = history.best.measurement.algorithm, history.on_matrix_units
        points.setdefault(kind, []).append((intensity, history.flops, hover))
    traces = []
    for (name, on_matrix_units), own in points.items():
        hollow = {"symbol": styles[name]["symbol"] + "-open", "line": {"width": 2}} if on_matrix_units else {}
        traces.append(series(name, own, mode="markers", marker=styles[name] | {"size": 9} | hollow))
    xs, ys = [x for own in points.values() for x, _, _ in own], [history.flops for history in view.tuned.values()]

    remarks = [remark("No ceilings are stored for this device.<br>Any <i>autotune run</i> on it measures them.")]
    if roof := view.ceilings:
        ridge, top = roof.flops / roof.bandwidth, 1.5 * max([*ys, roof.flops])
        left, right = min([*xs, ridge / 3]) / 1.5, max([*xs, ridge * 3]) * 1.5
        corners = [(left, left * roof.bandwidth, ""), (ridge, roof.flops, ""), (right, roof.flops, "")]
        onwards = [corners[1], (top / roof.bandwidth, top, "")]  # Memory bounds the faster arithmetic too.
        for part, dash in ((corners, "solid"), (onwards, "dot")):
            traces.append(series("", part, mode="lines", line={"color": INK, "dash": dash}, showlegend=False))
        xs, ys = [left, right], [*ys, left * roof.bandwidth, top]
        low = left * (ridge / left) ** 0.3
        memory = {"x": math.log10(low), "y": math.log10(low * roof.bandwidth), "xanchor": "left", "xshift": 14}
        floats = {"x": math.log10(right), "y": math.log10(roof.flops), "xanchor": "right", "yanchor": "top"}
        remarks = [
            remark(f"memory: {rate(roof.bandwidth, 'B/s')}", **memory),
            remark(f"plain FP32: {rate(roof.flops, 'FLOP/s')}", **floats),
        ]
        if any(history.on_matrix_units for history in view.histories):
            corner = {"xref": "paper", "yref": "paper", "x": 1, "y": 0, "align": "right"}
            words = "Open marks use matrix units, such as<br>tensor cores, whose ceiling is not measured."
            remarks.append(remark(words, **corner))
    y = log_axis("speed by the textbook's count", ys, lambda flops: rate(flops, "FLOP/s"))
    return figure(traces, log_axis("operations for each byte that must move", xs), y, annotations=remarks)


def progress(view: View) -> Spec:
    curves = {}
    for label, history in view.tuned.items():
        times = analysis.best_so_far(history)
        curves[label] = [times[-1] / time_us for time_us in times]
    traces = [line(label, _steps(one, label), drawing.FAINT, 1, showlegend=False) for label, one in curves.items()]
    longest = max(map(len, curves.values()), default=0)
    mean = [statistics.fmean(one[min(at, len(one) - 1)] for one in curves.values()) for at in range(longest)]
    traces.insert(0, line("mean of the layers", _steps(mean, "mean"), ACCENT, 3))
    y = axis("share of the final speed", tickformat=".0%", range=[0, 1.04])
    return figure(traces, log_axis("trials of a layer", [1, max(longest, 10)]), y)


def importance(view: View, styles: Styles) -> Spec:
    traces, rows = [], list[str]()
    for name, effects in analysis.effects(view.histories).items():
        points = []
        for effect in (effect for effect in effects[:PARAMETERS] if effect.share >= 0.01):
            points.append((effect.share, len(rows), text(f"fastest on average: {effect.parameter}={effect.best}")))
            rows.append(f"{name}: {effect.parameter}")
        marker = {"color": styles[name]["color"]}
        traces.append(series(name, points, type="bar", orientation="h", width=0.7, marker=marker))
    x, y = axis("share of the variance in log time", tickformat=".0%"), drawing.rows_axis(rows, showgrid=False)
    empty = f"Nothing stands out yet. It takes {analysis.MIN_CONFIGS} configurations of one algorithm or more."
    height = max(drawing.HEIGHT, drawing.rows_height(len(rows)) * 4 // 5)
    return figure(traces, x, y, empty=empty, showlegend=False, barmode="overlay", height=height)


def workspace(view: View) -> Spec:
    front = analysis.total_front(list(view.tuned.values()))
    sizes = [entry.measurement.workspace_bytes for history in view.histories for entry in history.ranked]
    x, none = drawing.size_axis("limit on the workspace", sizes)
    points = [(limit or none, time_us, text(size(limit), duration(time_us))) for limit, time_us in front]
    onwards = [(10 ** x["range"][1], time_us, hover) for _, time_us, hover in points[-1:]]
    traces = [series("limits", points, mode="markers", marker={"color": ACCENT}), line("", points + onwards, ACCENT, 2)]
    y = axis("time of all layers", ticksuffix=" µs", tickformat=",~r", rangemode="tozero")
    return figure(traces, x, y, showlegend=False)


def failures(view: View, styles: Styles) -> Spec:
    trials = [trial for history in view.histories for trial in history.counted]
    counts = Counter((trial.algorithm, trial.status) for trial in trials)
    reasons = {(trial.algorithm, trial.status): trial.reason for trial in trials}
    traces = []
    for name, style in styles.items():
        points = [
            (count, row, text(f"{name}: {count}; the last:", *textwrap.wrap(reasons[name, status][:300], 60)))
            for row, status in enumerate(FAILURES)
            if (count := counts[name, status])
        ]
        traces.append(series(name, points, type="bar", orientation="h", width=0.6, marker={"color": style["color"]}))
    totals = Counter(trial.status for trial in trials)
    rows = [f"{status.replace('_', ' ')} ({totals[status]})" for status in FAILURES]
    x = axis(f"of {len(trials):,} trials", dtick=math.ceil(max(1, *(totals[status] for status in FAILURES)) / 8))
    y = drawing.rows_axis(rows, showgrid=False)
    return figure(traces, x, y, empty=f"All {len(trials):,} trials passed.", barmode="stack")


def devices(view: View, histories: Sequence[History], names: Mapping[Facts, str]) -> Spec:
    rows = {history.layer.problem: (row, label) for row, (label, history) in enumerate(view.rows.items())}
    traces = []
    for facts, colour in zip(names, itertools.cycle(drawing.DEVICE_COLOURS)):
        points = [
            (row, history.flops, _described(history.best, label, names[facts]))
            for history in histories
            if history.facts == facts and history.best and history.layer.problem in rows
            for row, label in [rows[history.layer.problem]]
        ]
        traces.append(series(names[facts], points, type="bar", marker={"color": colour}))
    x = drawing.rows_axis(list(view.rows), range=[-0.6, max(len(rows), 8) - 0.4], showgrid=False, tickangle=-45)
    y = axis("speed by the textbook's count", tickformat="~s", ticksuffix="FLOP/s")
    return figure(traces, x, y, barmode="group", height=440)


def layer_progress(history: History, styles: Styles) -> Spec:
    numbers = {trial.id: number for number, trial in enumerate(history.counted, start=1)}
    places = [numbers[entry.measurement.id] for entry in history.ranked]
    best = [(at, time_us, "") for at, time_us in enumerate(analysis.best_so_far(history), 1) if time_us < math.inf]
    x = axis("trial", dtick=1) if len(numbers) < 10 else axis("trial")
    return _trials(history, styles, places, line("best so far", best, INK, 1.5), x)


def layer_workspace(history: History, styles: Styles) -> Spec:
    sizes = [entry.measurement.workspace_bytes for entry in history.ranked]
    x, none = drawing.size_axis("workspace", sizes)
    front = [(limit or none, time_us, "") for limit, time_us in analysis.workspace_front(history.ranked)]
    return _trials(history, styles, [one or none for one in sizes], line("best within it", front, INK, 1.5), x)


def _trials(history: History, styles: Styles, places: Sequence[float], front: Spec, x: Spec) -> Spec:
    points: dict[str, list[tuple[float, float, str]]] = {name: [] for name in styles}
    for rank, (place, entry) in enumerate(zip(places, history.ranked, strict=True)):
        hover = _described(entry) if rank < DETAILED else text(duration(entry.time_us))
        points[entry.measurement.algorithm].append((place, round(entry.time_us, 3), hover))
    marks = {"size": 7, "opacity": 0.8}
    traces = [series(name, own, mode="markers", marker=styles[name] | marks) for name, own in points.items()]
    return figure([*traces, front], x, _time_axis([entry.time_us for entry in history.ranked]))


def _described(entry: Winner, *titles: str) -> str:
    found = entry.measurement
    summary = f"{found.algorithm}: {duration(entry.time_us)}, workspace {size(found.workspace_bytes)}"
    return text(*titles, summary, *textwrap.wrap(settings(found.config), 60))


def _steps(shares: Sequence[float], label: str) -> list[tuple[float, float, str]]:
    """The corners of a curve that only rises."""
    return [
        (at, round(share, 4), text(label, f"{share:.0%} after {at} trials"))
        for at, share in enumerate(shares, start=1)
        if at in (1, len(shares)) or share > shares[at - 2]
    ]


def _time_axis(times: Sequence[float]) -> Spec:
    return log_axis("time", times, lambda us: f"{us:.6g} µs" if us < 1000 else f"{us / 1000:,.6g} ms")


def _rows_layout(view: View) -> Spec:
    """The layout of two charts that share their rows. The legend stands where it cannot push those down."""
    algorithms = {entry.measurement.algorithm for history in view.histories for entry in history.ranked}
    return {
        "height": drawing.rows_height(max(len(view.rows), len(algorithms) + 1)),
        "margin": {"l": 10, "r": 15, "t": 10, "b": 50},
        "legend": {"traceorder": "reversed", "itemsizing": "constant"},
    }
