"""What `run`, `bench` and `export` do with `--model`: a whole ONNX network instead of a list of layers."""

import math
import statistics
import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from autotune.cli.options import GivenLayers
from autotune.cli.output import note, print_json, print_table
from autotune.common.errors import InputError, MissingExtraError, unknown
from autotune.common.wording import duration, printable, relative_error, size, some_of
from autotune.export import ModelBundle, write
from autotune.graph.lowering import Step, layers_of
from autotune.graph.operations import Graph
from autotune.graph.planning import Planner, planned
from autotune.graph.timing import Arrays, noise, time_planned
from autotune.layers import Layer
from autotune.plans.facts import Facts
from autotune.problems.limits import Limits
from autotune.runners.locks import PROCESSOR, DeviceLock
from autotune.runtime.split_network import SplitNetwork, computed_from
from autotune.runtime.transfers import Transfers
from autotune.selection import Selector

if TYPE_CHECKING:
    from autotune.graph.onnx import Computed, HostStep, Stage

LAYOUTS = ("nchw", "nhwc")
#: How many steps a table lists, the slowest first.
LISTED_STEPS = 12
PEER_RUNS = 9


class GivenModel:
    """The network of `--model`, with the options that apply to it."""

    def __init__(
        self,
        file: str,
        given: GivenLayers,
        limits: Limits,
        scheduler: str | None = None,
        outputs: Sequence[str] | None = None,
    ) -> None:
        others = {"layers": given.file, "shape": given.shapes, "weights": given.weights, "scheduler": scheduler}
        for name in (name for name, value in others.items() if value):
            raise InputError(f"--{name} does not go with --model; leave one out")
        self._layout = given.layout and given.layout.lower()
        if self._layout not in (None, *LAYOUTS):
            raise unknown("layout for a model", given.layout, LAYOUTS)
        self._file, self._is_cut = Path(file), bool(outputs)
        self._planner = Planner(file, given.precision and given.precision.lower(), limits, outputs=outputs or None)
        model, self._sample = self._planner.model, None
        if given.sample is None:
            self._shapes = model.shapes(given.input_shapes or (), given.batch)
        elif given.input_shapes or given.batch:
            raise InputError("a sample has the inputs' shapes; leave --input-shape and --batch out")
        else:
            self._sample = model.sample(given.sample)
            self._shapes = {name: x.shape for name, x in self._sample.items()}

    def graph(self, facts: Facts) -> Graph:
        """The whole network. One that needs the host is refused, with the outputs at which to cut it."""
        return self._planner.graph(self._shapes, facts, self._layout)

    def layers(self, facts: Facts, *, remote: bool = False) -> list[Layer]:
        """The convolutions that the device runs. Sizes that depend on the data are found in ONNX Runtime."""
        stages, values = self._stages(facts, remote=remote), dict[str, Any]()
        while not (isinstance(last := stages[-1], Graph) or last.is_planned):
            values = values or dict(self._inputs())
            values |= last.run(values)
            stages += self._planner.rest(computed_from(values), facts, self._layout)
        if not (layers := [layer for stage in stages if isinstance(stage, Graph) for layer in layers_of(stage)]):
            raise InputError(f"{self._file} has no convolution or matrix product to tune")
        return layers

    def bench(self, selector: Selector, *, with_peer: bool, json: bool) -> None:
        """Times the whole network and its steps, and prints that."""
        device, regions = selector.device, list[_Timed]()

        def bind(graph: Graph) -> _Timed:
            regions.append(_Timed(graph, selector))
            return regions[-1]

        def rest_after(computed: "Computed") -> SplitNetwork:
            return SplitNetwork(self._planner.rest(computed, device.facts, self._layout), bind)

        network, values = (
            SplitNetwork(self._stages(device.facts, remote=device.remote), bind),
            dict(inputs := self._inputs()),
        )
        network.run(values, Transfers(), rest_after)
        times = {id(step): us for one in regions for step, us in zip(one.steps, one.steps_us, strict=False)}
        hosted = {id(step): _time_on_host(step, values) for step in network.steps if not isinstance(step, Step)}
        steps = [step.report() | {"time_us": (times | hosted)[id(step)]} for step in network.steps]
        report: dict[str, Any] = {"device": device.facts.name, "driver": device.facts.driver}
        report["network_us"] = sum(one.network_us for one in regions) + sum(hosted.values())
        report["workspace_bytes"] = max((one.network.plan.workspace_bytes for one in regions), default=0)
        if with_peer:
            report |= self._beside_onnx_runtime(inputs, [values[name] for name in self._planner.model.outputs])
        if json:
            print_json(report | {"steps": steps})
        else:
            _print_times(report, steps)
        _note_untuned(steps)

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
        _note_untuned(steps)
        if unchecked := sum(bool(step.choice and step.choice.checked_error is None) for step in network.steps):
            note(f"{unchecked} step(s) were never checked on this device and driver; attach it and export again.")

    def _stages(self, facts: Facts, *, remote: bool) -> "list[Stage]":
        """A device in another machine has no ONNX Runtime beside it, so it must run the whole network."""
        stages = self.graph if remote else partial(self._planner.stages, self._shapes, layout=self._layout)
        return [found] if isinstance(found := stages(facts), Graph) else found

    def _inputs(self) -> Arrays:
        if self._sample is not None:
            return self._sample
        dtypes = {name: dtype for name, dtype in self._planner.model.dtypes.items() if dtype is not None}
        for name in self._shapes.keys() - dtypes.keys():
            raise InputError(f"the input {name!r:.60} is no tensor; time this model from Python")
        return noise({name: (self._shapes[name], dtype) for name, dtype in dtypes.items()})

    def _beside_onnx_runtime(self, inputs: Arrays, outputs: Sequence[Any]) -> dict[str, float | None]:
        from autotune.layers.onnx_runtime import session_for

        try:
            call = partial(session_for(self._planner.model.serialised() if self._is_cut else self._file), inputs)
            with DeviceLock(PROCESSOR):
                expected, seconds = call(), statistics.median(timeit.repeat(call, number=1, repeat=PEER_RUNS))
        except (InputError, MissingExtraError) as error:
            note(f"There is no comparison with ONNX Runtime: {error}")
            return {"onnx_runtime_us": None, "onnx_runtime_difference": None}
        worst = np.max(list(map(_difference, outputs, expected)))
        return {"onnx_runtime_us": 1e6 * seconds, "onnx_runtime_difference": float(worst) if worst == worst else None}


class _Timed:
    """A graph that is timed on the device whenever it runs."""

    def __init__(self, graph: Graph, selector: Selector) -> None:
        self._device = selector.device
        with DeviceLock(self._device.hardware):  # A check runs kernels too.
            self.network = planned(graph, selector)
        self.steps, self.network_us, self.steps_us = self.network.steps, 0.0, list[float]()

    def on_host(self, inputs: Sequence[Any]) -> Sequence[Any]:
        timing = time_planned(self.network, dict(zip(self.network.inputs, inputs, strict=True)), self._device)
        self.network_us, self.steps_us = timing.network_us, list(timing.steps_us)
        return timing.outputs


def _time_on_host(step: "HostStep", values: Arrays) -> float:
    with DeviceLock(PROCESSOR):
        return 1e6 * statistics.median(timeit.repeat(partial(step.run, values), number=1, repeat=PEER_RUNS))


def _difference(found: Any, expected: Any) -> float:
    """The relative difference of two outputs. It is NaN unless they are arrays of numbers, of one shape."""
    if not isinstance(found, np.ndarray) or found.dtype == object or found.shape != expected.shape:
        return math.nan
    return float(np.linalg.norm(found.astype(float) - expected) / (np.linalg.norm(expected.astype(float)) or 1))


def _note_untuned(steps: Sequence[dict[str, Any]]) -> None:
    if untuned := sum(step["source"] in ("nearest", "default") for step in steps):
        note(f"{untuned} step(s) are not tuned for this device; `autotune run --model` makes them faster.")


def _print_times(report: dict[str, Any], steps: Sequence[dict[str, Any]]) -> None:
    total_us, slowest = sum(step["time_us"] for step in steps), sorted(steps, key=lambda step: -step["time_us"])

    def row(name: str, time_us: float, *described: str) -> Sequence[object]:
        return name, *(described or ("", "", "")), duration(time_us), f"{time_us / total_us:.0%}"

    rows = [
        row(step["name"], step["time_us"], some_of(step["operators"]), step["kernel"], step["source"])
        for step in slowest[:LISTED_STEPS]
    ]
    if rest := slowest[LISTED_STEPS:]:
        rows.append(row(f"{len(rest)} more", sum(step["time_us"] for step in rest)))
    print_table(("step", "operators", "kernel", "source", ">time alone", ">share"), rows)
    print(f"The whole network takes {duration(report['network_us'])} on {report['device']}.")
    for step in (step for step in steps if step["source"] == "host"):
        print(printable(f"Of that, {step['name']} takes {duration(step['time_us'])} on the host: {step['reason']}."))
    if peer_us := report.get("onnx_runtime_us"):
        ratio, difference = peer_us / report["network_us"], relative_error(report["onnx_runtime_difference"])
        print(f"ONNX Runtime takes {duration(peer_us)} on this machine's CPU, which is {ratio:.2f}x as long.")
        print(f"On the same inputs, the outputs differ by {difference or 'NaN'}.")
