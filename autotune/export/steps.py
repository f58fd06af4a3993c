"""Divides a network into steps that each have Plans of their own, so that a bundle can choose those as it starts.

The graph is lowered with a placeholder for each layer. That lays the tensors out, and the placeholder's arguments then
say which of them the layer is given. Any of its candidates can take that place.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from autotune.export.tables import Candidate, Step
from autotune.export.targets import Target
from autotune.graph.blocks import fuse_blocks
from autotune.graph.lowering import Choose, PlannedNetwork, lower
from autotune.graph.operations import Graph
from autotune.layers import Layer
from autotune.plans.plan import Argument, Buffer, Image, Launch, Plan, Program, Role, Variable
from autotune.runners.serial import Field, fields
from autotune.selection import Choice

#: The programs of a placeholder's launch in each call, and of its preparing one. Their kernel is the layer's number.
CALL, PREPARE = Program("", "call"), Program("", "prepare")


class WeightsFile:
    """The weights of all of a bundle's Plans. It starts with those of the first, and the others add what is new."""

    def __init__(self, first: Mapping[str, NDArray[Any]]) -> None:
        self.data, self._offsets = bytearray(), dict[bytes, int]()
        for data in (array.tobytes() for array in first.values()):
            self._offsets.setdefault(hashlib.sha256(data).digest(), len(self.data))
            self.data += data

    def offset(self, array: NDArray[Any]) -> int:
        if (key := hashlib.sha256(data := array.tobytes()).digest()) not in self._offsets:
            self._offsets[key] = len(self.data)
            self.data += data
        return self._offsets[key]


@dataclass(frozen=True)
class DividedNetwork:
    #: A Plan with no launch, which has the inputs, the outputs and the buffers between the steps.
    tensors: Plan
    steps: Sequence[Step]
    layers: Sequence[Layer]
    #: The dicts of `Model.summary`, with each layer's first candidate.
    reports: Sequence[dict[str, Any]]


def undivided(graph: Graph, target: Target) -> PlannedNetwork:
    """The network as one Plan, with each layer's first candidate."""
    return _lowered(graph, target, lambda layer: target.candidates(layer)[0])


def divided(graph: Graph, target: Target, weights: WeightsFile) -> DividedNetwork:
    layers: list[tuple[Layer, Launch]] = []

    def choose(layer: Layer) -> Choice:
        choices = target.candidates(layer)
        placeholder = _placeholder([choice.plan for choice in choices], str(len(layers)))
        layers.append((layer, placeholder.launches[0]))
        return replace(choices[0], plan=placeholder)

    network = _lowered(graph, target, choose)
    plan, buffers = network.plan, {one.name: one for one in network.plan.buffers}
    if graph.checks:  # The output that tells of faults is the bundle's own.
        last = buffers[f"output{len(graph.outputs) - 1}"]
        buffers[last.name] = replace(last, role=Role.SCRATCH)
    tensors = Plan(tuple(one for one in buffers.values() if one.name not in network.weights), (), ())
    places: dict[str, Field] = {one.name: (False, number) for number, one in enumerate(tensors.buffers)}
    places |= {name: (True, weights.offset(array)) for name, array in network.weights.items()}
    packed_in_calls = {launch.kernel for launch in plan.launches if launch.program == PREPARE}

    def step(launch: Launch) -> Step:
        if launch.program != CALL:
            return _generated(launch, buffers, places)
        layer, unbound = layers[int(launch.kernel)]
        pairs = list(zip(unbound.arguments, launch.arguments, strict=True))
        variables = [(one.name, value) for one, value in pairs if isinstance(one, Variable)]
        bindings = fields(variables, *(places[name] for name in _buffers_in(launch)))
        found = replace(Step.of_layer(layer, target), bindings=bindings)
        return _with_plans(found, Plan.preparing_in_each_call) if launch.kernel in packed_in_calls else found

    once = (replace(_with_plans(step(one), _only_preparing), count=0) for one in plan.prepare if one.program != PREPARE)
    steps = [*once, *(step(launch) for launch in plan.launches if launch.program != PREPARE)]
    return DividedNetwork(tensors, steps, [layer for layer, _ in layers], [one.report() for one in network.steps])


def _lowered(graph: Graph, target: Target, choose: Choose) -> PlannedNetwork:
    return lower(
        fuse_blocks(graph, target.fuses), target.facts, choose, portable=target.standard, winners=target.winners
    )


def _placeholder(plans: Sequence[Plan], number: str) -> Plan:
    """A Plan that takes all that any of the Plans takes from its caller, in the same way."""
    external = tuple(one for one in plans[0].buffers if one.role.external)
    viewed = {name for plan in plans for name in plan.viewed}
    given = (one for plan in plans for launch in plan.prepare + plan.launches for one in launch.arguments)
    arguments: list[Argument] = [Image(one.name, 1, 1, 4) if one.name in viewed else one.name for one in external]
    arguments += dict.fromkeys(one for one in given if isinstance(one, Variable))
    return Plan(
        external, (Launch(PREPARE, number, (1,), (1,), ()),), (Launch(CALL, number, (1,), (1,), (*arguments,)),)
    )


def _generated(launch: Launch, buffers: Mapping[str, Buffer], places: Mapping[str, Field]) -> Step:
    """A step for one launch, all of whose buffers are the caller's."""
    used = [buffers[name] for name in dict.fromkeys(_buffers_in(launch))]
    own = tuple(Buffer(one.name, Role.WEIGHTS if one.role == Role.WEIGHTS else Role.INPUT, one.size) for one in used)
    plan, bindings = Plan(own, (), (launch,)), fields([], *(places[one.name] for one in used))
    return Step(launch.kernel, [Candidate(launch.kernel, plan, plan)], bindings=bindings)


def _buffers_in(launch: Launch) -> list[str]:
    return [one.buffer if isinstance(one, Image) else one for one in launch.arguments if isinstance(one, Image | str)]


def _only_preparing(plan: Plan) -> Plan:
    return Plan(plan.buffers, plan.prepare + plan.launches, ())


def _with_plans(step: Step, change: Callable[[Plan], Plan]) -> Step:
    return replace(
        step, candidates=[Candidate(one.algorithm, change(one.plan), change(one.trial)) for one in step.candidates]
    )
