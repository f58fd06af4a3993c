"""The pieces that charts share, in Plotly's JSON form."""

import html
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autotune.common import wording
from autotune.common.wording import printable, size

Spec = dict[str, Any]

INK, FAINT, GRID, ACCENT = "#1f2933", "#b8c0c9", "#e8ebee", "#0072b2"
#: Okabe and Ito's colours, which colour-blind readers can tell apart, and then some more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#6a3d9a", "#8c564b", "#7f7f7f", "#bcbd22")
SYMBOLS = ("circle", "square", "diamond", "hexagram", "cross", "pentagon", "x")
DEVICE_COLOURS = ("#323f4b", "#9aa5b1", "#8e6bbf", "#2cb1bc", "#c9a227", "#ba6b6c")
HEIGHT, ROW = 400, 20
MAX_LABEL = 36


def text(*lines: object) -> str:
    """Joins lines into a label. They are escaped, since Plotly reads some HTML in any text."""
    return "<br>".join(html.escape(printable(str(line)), quote=False) for line in lines)


def shortened(name: str) -> str:
    """A name that fits beside an axis."""
    label = printable(name)
    return label if len(label) <= MAX_LABEL else f"{label[: MAX_LABEL // 3]}…{label[-2 * MAX_LABEL // 3 :]}"


def duration(microseconds: float) -> str:
    return str(wording.duration(microseconds)).replace("us", "µs")


def styles(names: Iterable[str]) -> dict[str, Spec]:
    marks = zip(names, itertools.cycle(COLOURS), itertools.cycle(SYMBOLS))
    return {name: {"color": colour, "symbol": symbol} for name, colour, symbol in marks}


def series(name: str, points: Iterable[tuple[Any, Any, str]], **more: Any) -> Spec:
    """A trace through points of x, y and what hovering shows. Without any it is empty, and `figure` leaves it out."""
    if not (columns := list(zip(*points, strict=True))):
        return {}
    x, y, hover = map(list, columns)
    return {"type": "scatter", "name": text(name), "x": x, "y": y, "hovertext": hover, "hoverinfo": "text"} | more


def line(name: str, points: Iterable[tuple[float, float, str]], colour: str, width: float, **more: Any) -> Spec:
    return series(name, points, mode="lines", line={"color": colour, "width": width, "shape": "hv"}, **more)


def axis(title: str, **more: Any) -> Spec:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 12}},
        "gridcolor": GRID,
        "zerolinecolor": FAINT,
        "automargin": True,
        "ticklabelstandoff": 4,
    } | more


def log_axis(title: str, values: Iterable[float], label: Callable[[float], str] = "{:,.12g}".format) -> Spec:
    """A logarithmic axis with round ticks in full. Plotly's own, a small 2 and 5, are easy to misread."""
    values = list(values) or [1.0]
    low, high = math.log10(min(values)), math.log10(max(values))
    steps = (1,) if high - low > 2.6 else (1, 2, 5) if high - low > 0.9 else (1, 1.2, 1.5, 2, 3, 4, 5, 7)
    ticks = [step * 10.0**power for power in range(math.floor(low) - 1, math.ceil(high) + 1) for step in steps]
    margin = max(0.05 * (high - low), 0.08)
    labels = list(map(label, ticks))
    return axis(title, type="log", tickvals=ticks, ticktext=labels, tickangle=0, range=[low - margin, high + margin])


def size_axis(title: str, sizes: Iterable[int]) -> tuple[Spec, float]:
    """A logarithmic axis of bytes, and the place at its left end that stands for none."""
    powers = [math.log(count, 4) for count in sizes if count] or [5]
    first, last = math.floor(min(powers)), math.ceil(max(powers))
    step = math.ceil((last - first + 1) / 7)
    ticks = [4.0**power for power in range(first - step, last + step, step)]
    limits = [math.log10(ticks[0] / 2), math.log10(2 * 4**last)]
    return axis(title, type="log", tickvals=ticks, ticktext=["0", *map(size, ticks[1:])], range=limits), ticks[0]


def rows_axis(labels: Sequence[str], **more: Any) -> Spec:
    """An axis of rows from the top. They are numbered, so that a name that looks like a number stays a name."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [text(label) for label in labels]}
    return axis("", range=[len(labels) - 0.4, -0.6], zeroline=False, fixedrange=True, **ticks) | more


def rows_height(count: int) -> int:
    return 70 + ROW * max(count, 4)


def remark(words: str, **place: Any) -> Spec:
    """An annotation, which lies in the middle of a chart unless it has a place."""
    return {"text": words, "showarrow": False} | (place or {"xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5})


def figure(traces: Iterable[Spec], x: Spec, y: Spec, *, empty: str = "No trial passed.", **layout: Any) -> Spec:
    """A Plotly figure whose first trace is drawn on top."""
    data = [trace for trace in traces if trace][::-1]
    common = {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 10, "r": 15, "t": 30, "b": 50},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "reversed"},
        "hoverlabel": {"align": "left"},
        **{"height": HEIGHT, "showlegend": True, "hovermode": "closest", "xaxis": x, "yaxis": y},
    }
    if not data:
        layout |= {"xaxis": {"visible": False}, "yaxis": {"visible": False}, "annotations": [remark(empty)]}
    return {"data": data, "layout": common | layout}
