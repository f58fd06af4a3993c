"""What `run`, `bench` and `export` do with `--model`: a whole ONNX network instead of a list of layers."""

import statistics
import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from autotune.cli.options import GivenLayers
from autotune.cli.output import note, print_json, print_table
from autotune.common.errors import InputError, MissingExtraError, unknown
from autotune.common.wording import duration, relative_error, size
from autotune.export import ModelBundle, write
from autotune.graph.lowering import PlannedNetwork, layers_of
from autotune.graph.operations import Graph
from autotune.graph.planning import Planner, planned
from autotune.graph.timing import Arrays, noise_inputs, time_planned
from autotune.layers import Layer
from autotune.plans.facts import Facts
from autotune.problems.limits import Limits
from autotune.runners.locks import PROCESSOR, DeviceLock
from autotune.selection import Selector

LAYOUTS = ("nchw", "nhwc")
#: How many steps a table lists, the slowest first.
LISTED_STEPS = 12
PEER_RUNS = 9


class GivenModel:
    """The network of `--model`, with the options that apply to it."""

    def __init__(self, file: str, given: GivenLayers, limits: Limits, scheduler: str | None = None) -> None:
        others = {"layers": given.file, "shape": given.shapes, "sample": given.sample, "weights": given.weights}
        for name in (name for name, value in (others | {"scheduler": scheduler}).items() if value):
            raise InputError(f"--{name} does not go with --model; leave one out")
        self._layout = given.layout and given.layout.lower()
        if self._layout not in (None, *LAYOUTS):
            raise unknown("layout for a model", given.layout, LAYOUTS)
        self._file = Path(file)
        self._planner = Planner(file, given.precision and given.precision.lower(), limits)
        self._shapes = self._planner.model.shapes(given.input_shapes or (), given.batch)

    def graph(self, facts: Facts) -> Graph:
        return self._planner.graph(self._shapes, facts, self._layout)

    def layers(self, facts: Facts) -> list[Layer]:
        if not (layers := layers_of(self.graph(facts))):
            raise InputError(f"{self._file} has no convolution or matrix product to tune")
        return layers

    def bench(self, selector: Selector, *, with_peer: bool, json: bool) -> None:
        """Times the whole network and its steps, and prints that."""
        device = selector.device
        with DeviceLock(device.hardware):  # A check runs kernels too.
            network = planned(self.graph(device.facts), selector)
        timing = time_planned(network, inputs := noise_inputs(network), device)
        steps = [step.report() | {"time_us": us} for step, us in zip(network.steps, timing.steps_us, strict=True)]
        report = {"device": device.facts.name, "driver": device.facts.driver, "network_us": timing.network_us}
        report |= {"workspace_bytes": network.plan.workspace_bytes}
        if with_peer:
            report |= self._beside_onnx_runtime(inputs, timing.outputs)
        if json:
            print_json(report | {"steps": steps})
        else:
            _print_times(report, steps)
        _note_untuned(network)

    def export(self, selector: Selector, out: Path, name: str, *, exact: bool, json: bool) -> None:
        facts = selector.device.facts
        network = planned(self.graph(facts), selector, exact=exact)
        write(ModelBundle(name, network, facts), out.expanduser())
        steps = [step.report() for step in network.steps]
        if json:
            print_json({"device": facts.name, "driver": facts.driver, "steps": steps})
        else:
            rows = [(step["name"], ", ".join(step["operators"]), step["kernel"], step["source"]) for step in steps]
            print_table(("step", "operators", "kernel", "source"), rows)
        note(f"Wrote {out} for {facts.name}. The steps share {size(network.plan.workspace_bytes)} of scratch.")
        _note_untuned(network)
        if unchecked := sum(bool(step.choice and step.choice.checked_error is None) for step in network.steps):
            note(f"{unchecked} step(s) were never checked on this device and driver; attach it and export again.")

    def _beside_onnx_runtime(self, inputs: Arrays, outputs: Sequence[Any]) -> dict[str, float | None]:
        from autotune.layers.onnx_runtime import session_for

        try:
            call = partial(session_for(self._file), inputs)
            with DeviceLock(PROCESSOR):
                expected, seconds = call(), statistics.median(timeit.repeat(call, number=1, repeat=PEER_RUNS))
        except (InputError, MissingExtraError) as error:
            note(f"There is no comparison with ONNX Runtime: {error}")
            return {"onnx_runtime_us": None, "onnx_runtime_difference": None}
        pairs = ((y.astype(float), wanted.astype(float)) for y, wanted in zip(outputs, expected, strict=True))
        worst = np.max([np.linalg.norm(y - wanted) / (np.linalg.norm(wanted) or 1) for y, wanted in pairs])
        return {"onnx_runtime_us": 1e6 * seconds, "onnx_runtime_difference": float(worst) if worst == worst else None}


def _note_untuned(network: PlannedNetwork) -> None:
    if untuned := sum(step.report()["source"] in ("nearest", "default") for step in network.steps):
        note(f"{untuned} step(s) are not tuned for this device; `autotune run --model` makes them faster.")


def _print_times(report: dict[str, Any], steps: Sequence[dict[str, Any]]) -> None:
    total_us, slowest = sum(step["time_us"] for step in steps), sorted(steps, key=lambda step: -step["time_us"])

    def row(name: str, time_us: float, *described: str) -> Sequence[object]:
        return name, *(described or ("", "", "")), duration(time_us), f"{time_us / total_us:.0%}"

    rows = [
        row(step["name"], step["time_us"], ", ".join(step["operators"]), step["kernel"], step["source"])
        for step in slowest[:LISTED_STEPS]
    ]
    if rest := slowest[LISTED_STEPS:]:
        rows.append(row(f"{len(rest)} more", sum(step["time_us"] for step in rest)))
    print_table(("step", "operators", "kernel", "source", ">time alone", ">share"), rows)
    print(f"The whole network takes {duration(report['network_us'])} on {report['device']}.")
    if peer_us := report.get("onnx_runtime_us"):
        ratio, difference = peer_us / report["network_us"], relative_error(report["onnx_runtime_difference"])
        print(f"ONNX Runtime takes {duration(peer_us)} on this machine's CPU, which is {ratio:.2f}x as long.")
        print(f"On noise, the outputs differ by {difference or 'NaN'}.")
