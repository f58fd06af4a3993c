"""How a `Model` serves a network that needs the host: for some of its steps, or to raise an error."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autotune.common.errors import InputError
from autotune.common.wording import printable
from autotune.graph.lowering import Step
from autotune.graph.operations import Graph
from autotune.runtime.transfers import Transfers

if TYPE_CHECKING:
    from autotune.graph.onnx import Computed, HostStep, Stage


class Region(NamedTuple):
    """A part that the device runs, with the model's names for its inputs and outputs."""

    network: Any
    inputs: Sequence[str]
    outputs: Sequence[str]
    #: The faults that its last output tells of, if there are any.
    checks: Sequence[str]


class SplitNetwork:
    """Stages that run in turn. `bind` makes a graph ready for the device, as a `BoundNetwork` is."""

    def __init__(self, stages: "Sequence[Stage] | Graph", bind: Callable[[Graph], Any]) -> None:
        stages = [stages] if isinstance(stages, Graph) else stages
        self._stages = [
            Region(bind(one), list(one.inputs), list(one.outputs), one.checks) if isinstance(one, Graph) else one
            for one in stages
        ]
        #: The steps of the latest call, and what it had computed each time that it needed a plan for the rest.
        self.steps, self.turns = _steps_of(self._stages), list["Computed"]()

    def run(
        self, values: dict[str, Any], transfers: Transfers, rest_after: "Callable[[Computed], SplitNetwork]"
    ) -> None:
        """Adds all results to `values`. `rest_after` gives the stages that follow sizes which were not foreseen."""
        for count, stage in enumerate(self._stages):
            if isinstance(stage, Region):
                results = transfers.run(stage.network, [values[name] for name in stage.inputs])
                if stage.checks and not (passed := transfers.to_host(results[-1])).all():
                    raise InputError(printable(f"{stage.checks[passed.argmin()]}; check the model's inputs"))
                values.update(zip(stage.outputs, results[: -1 if stage.checks else None], strict=False))
                continue
            if stage.is_planned:
                values.update(stage.run({name: transfers.to_host(values[name]) for name in stage.inputs}))
            if not stage.is_planned or stage.gave_other_sizes(values):
                (rest := rest_after(computed := computed_from(values))).run(values, transfers, rest_after)
                self.steps = _steps_of(self._stages[: count + stage.is_planned]) + rest.steps
                self.turns = [computed, *rest.turns]
                return
        self.steps, self.turns = _steps_of(self._stages), []


def computed_from(values: dict[str, Any]) -> "Computed":
    return {name: (x.shape, np.dtype(x.dtype)) if hasattr(x, "shape") else None for name, x in values.items()}


def _steps_of(stages: "Sequence[Region | HostStep]") -> "list[Step | HostStep]":
    return [step for one in stages for step in (one.network.steps if isinstance(one, Region) else [one])]
