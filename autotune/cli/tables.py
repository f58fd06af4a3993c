"""The commands' results as tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from autotune.cli.output import duration, print_table, relative_error, size
from autotune.devices import Device
from autotune.layers import Layer
from autotune.selection import Choice

if TYPE_CHECKING:
    from autotune.tuning import Result
    from autotune.tuning.timing import Timing


def _gflops(flops: float, time_us: float | None) -> str | None:
    return f"{flops / time_us / 1000:,.1f}" if time_us else None


def _name(layer: Layer) -> str:
    return layer.name if layer.count == 1 else f"{layer.name} (x{layer.count})"


def print_devices(devices: Sequence[Device]) -> None:
    headers = ">device", "name", "platform", "driver", "class", ">compute units", ">memory"
    rows = [
        (
            device.index,
            facts.name,
            device.opencl.platform.name,
            facts.driver,
            facts.profile,
            facts.compute_units,
            size(facts.memory_bytes),
        )
        for device in devices
        for facts in [device.facts]
    ]
    print_table(headers, rows)


def print_layers(layers: Sequence[Layer]) -> None:
    rows = [(layer.name, layer.problem, layer.count, f"{layer.problem.flops / 1e9:.3f}") for layer in layers]
    print_table(("layer", "shape", ">count", ">GFLOP"), rows)


def print_results(results: Sequence["Result"]) -> None:
    rows: list[Sequence[object]] = []
    totals = []
    for result in results:
        layer, choice = result.layer, result.choice
        if choice is None or choice.winner is None or choice.source != "tuned":
            rows.append((_name(layer), "(not tuned)" if choice else "(failed)", *[None] * 5))
            continue
        time_us, error = choice.winner.time_us, relative_error(choice.checked_error)
        gain = result.default_us and f"{result.default_us / time_us:.2f}x"
        speed = duration(time_us), _gflops(layer.problem.flops, time_us), gain
        rows.append((_name(layer), choice.algorithm.name, *speed, error, size(choice.plan.workspace_bytes)))
        totals.append(
            (layer.count * layer.problem.flops, layer.count * time_us, layer.count * (result.default_us or 0))
        )
    if len(totals) == len(results) > 1:
        flops, time_us, default_us = map(sum, zip(*totals, strict=True))
        gain = f"{default_us / time_us:.2f}x" if all(result.default_us for result in results) else None
        rows.append(("total", "", duration(time_us), _gflops(flops, time_us), gain, "", ""))
    print_table(("layer", "algorithm", ">time", ">GFLOP/s", ">gain over default", ">error", ">workspace"), rows)


def print_choice(layer: Layer, choice: Choice) -> None:
    report = choice.report(layer.name)
    rows = {
        "shape": f"{layer.problem}, {report['precision']}, {report['layout']}",
        "device": f"{report['device']}, driver {report['driver']}",
        "algorithm": report["algorithm"],
        "config": " ".join(f"{key}={str(value).lower()}" for key, value in report["config"].items()),
        "source": f"{choice.source}: {choice.reason}",
        "time": duration(report["time_us"]),
        "preparing": duration(report["prepare_us"]),
        "error": relative_error(report["error"]) or "not checked yet; the first call checks it",
        "workspace": size(report["workspace_bytes"]),
        "trials": report["trials"],
    }
    print_table(("", ""), rows.items(), show_header=False)


def print_choices(layers: Sequence[Layer], choices: Sequence[Choice]) -> None:
    rows = []
    for layer, choice in zip(layers, choices, strict=True):
        report = choice.report(layer.name)
        figures = (duration(report["time_us"]), relative_error(report["error"]), size(report["workspace_bytes"]))
        rows.append((_name(layer), choice.algorithm.name, choice.source, *figures))
    print_table(("layer", "algorithm", "source", ">time", ">error", ">workspace"), rows)


def print_timings(
    layers: Sequence[Layer], choices: Sequence[Choice], timings: Sequence["Timing"], in_order_us: float
) -> None:
    rows: list[Sequence[object]] = []
    for layer, choice, timing in zip(layers, choices, timings, strict=True):
        speed = duration(timing.time_us), _gflops(layer.problem.flops, timing.time_us)
        rest = duration(timing.with_preparing_us), relative_error(timing.error)
        rows.append((_name(layer), choice.algorithm.name, choice.source, *speed, *rest))
    flops = sum(layer.count * layer.problem.flops for layer in layers)
    alone_us = sum(layer.count * timing.time_us for layer, timing in zip(layers, timings, strict=True))
    for name, time_us in (("total, each alone", alone_us), ("total, in order", in_order_us)):
        rows.append((name, "", "", duration(time_us), _gflops(flops, time_us), "", ""))
    print_table(("layer", "algorithm", "source", ">time", ">GFLOP/s", ">with preparing", ">error"), rows)
