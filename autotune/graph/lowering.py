"""Joins the Plans of a graph's operations into one, whose intermediate tensors and scratch share an arena."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from autotune.algorithms.builder import CONSTANTS, SLICE_STARTS
from autotune.algorithms.slices import starts_argument
from autotune.common.constants import once
from autotune.devices.quirks import takes_overlapping_sub_buffers
from autotune.graph.blocks import Block
from autotune.graph.launches import tuned_plan
from autotune.graph.memory import Usage, lay_out, most_alive
from autotune.graph.operations import Convolution, Graph, Operation, Origin
from autotune.graph.tensors import Tensor, View, views_of
from autotune.layers import Layer
from autotune.layers.pruning import sparsity_of, with_weights
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Role
from autotune.problems.epilogue import RESIDUAL
from autotune.problems.prologue import AFFINE
from autotune.problems.tunable import DENSE
from autotune.selection import Choice
from autotune.store import TunedSizings

#: Selects the kernel for a convolution.
Choose = Callable[[Layer], Choice]


@dataclass(frozen=True)
class Step:
    """One operation, with its share of the network's Plan. That has no arena, so each buffer gets guard bands."""

    name: str
    origins: tuple[Origin, ...]
    plan: Plan
    #: A convolution's kernel.
    choice: Choice | None
    operation: Operation

    def report(self) -> dict[str, Any]:
        kernel = self.choice.algorithm.name if self.choice else self.plan.launches[-1].kernel
        source = self.choice.source if self.choice else "generated"
        operators = [origin.operator for origin in self.origins]
        return {"name": self.name, "operators": operators, "kernel": kernel, "source": source}


@dataclass(frozen=True, eq=False)
class PlannedNetwork:
    plan: Plan
    steps: tuple[Step, ...]
    #: By the model's names. The Plan calls them input0, input1 and so on, and output0.
    inputs: Mapping[str, View]
    outputs: Mapping[str, View]
    #: The contents of the Plan's buffers with the role WEIGHTS, but for those that are among the inputs.
    weights: Mapping[str, NDArray[Any]]
    #: What the Plan's workspace would be if tensors could share memory perfectly.
    most_alive_bytes: int

    @property
    def supplied(self) -> list[str]:
        """The Plan's names for the inputs that are weights."""
        return [one.name for one in self.plan.buffers if one.role == Role.WEIGHTS and one.name not in self.weights]


def layers_as_run(graph: Graph) -> list[Layer]:
    """The convolutions, each with the slices of wider tensors that it works on."""
    return [_layer(operation) for operation in graph.operations if isinstance(operation, Convolution)]


def layers_of(graph: Graph) -> list[Layer]:
    """The convolutions, as the tuner takes them."""
    return [replace(layer, problem=layer.problem.whole) for layer in layers_as_run(graph)]


def lower(
    graph: Graph,
    facts: Facts,
    choose: Choose,
    *,
    portable: bool = False,
    dynamic_shape: bool = False,
    winners: TunedSizings | None = None,
) -> PlannedNetwork:
    """Plans each operation and joins the Plans.

    With `portable`, generated kernels use only standard OpenCL C. With `dynamic_shape`, they take sizes as arguments.
    """
    facts = replace(facts, features=()) if portable else facts
    parts = [_part(operation, graph.static, facts, choose, dynamic_shape, winners) for operation in graph.operations]
    called = {key for part in parts for key, buffer in part.buffers() if buffer.name in part.plan.called}
    placed: dict[Hashable, Buffer] = {}
    for role, views in ((Role.INPUT, graph.inputs), (Role.OUTPUT, graph.outputs)):
        for number, view in enumerate(views.values()):
            own = Role.WEIGHTS if view.tensor in graph.weights else role
            placed[view.tensor] = Buffer(f"{role.name.lower()}{number}", own, view.tensor.bytes)

    weights: dict[str, NDArray[Any]] = {}
    usages: dict[Hashable, Usage] = {}
    for step, part in enumerate(parts):
        for key, buffer in part.buffers():
            if key in placed:
                continue
            if isinstance(key, Tensor) and key.data is not None:
                placed[key] = Buffer(f"weights{len(weights)}", Role.WEIGHTS, key.bytes)
                weights[placed[key].name] = key.data
            elif isinstance(key, Tensor) and key in graph.static and key in called:
                placed[key] = Buffer(f"folded{len(placed)}", Role.PREPARED, key.bytes)
            elif isinstance(key, Tensor) or (buffer.role == Role.SCRATCH and not buffer.texture):
                size = key.bytes if isinstance(key, Tensor) else buffer.size
                usages[key] = Usage(usages[key].first if key in usages else step, step, size)
            else:
                placed[key] = replace(buffer, name=f"{buffer.name}.{len(placed)}")
    # Some drivers cannot view a sub-buffer as an image, so such tensors share only whole buffers.
    viewed = {key for part in parts for key, buffer in part.buffers() if buffer.name in part.plan.viewed}
    _, wholes = lay_out({key: usage for key, usage in usages.items() if key in viewed}, "viewed", 0)
    rest = {key: usage for key, usage in usages.items() if key not in viewed}
    capacity = facts.max_buffer_bytes if takes_overlapping_sub_buffers(facts) else 0
    arenas, regions = lay_out(rest, "arena", capacity)
    buffers = *placed.values(), *wholes.values(), *arenas, *regions.values()
    placed |= wholes | regions

    steps = tuple(part.step(placed) for part in parts)
    plan = Plan(
        tuple(dict.fromkeys(buffers)),
        tuple(launch for step in steps for launch in step.plan.prepare),
        tuple(launch for step in steps for launch in step.plan.launches),
    )
    steps = tuple(step for step in steps if step.plan.launches)
    return PlannedNetwork(plan, steps, graph.inputs, graph.outputs, weights, most_alive(usages.values()))


@dataclass(frozen=True, eq=False)
class _Part:
    """An operation's own Plan, and the graph's tensor for each of its external buffers."""

    operation: Operation
    plan: Plan
    tensors: Mapping[str, Tensor]
    choice: Choice | None = None

    def buffers(self) -> Iterator[tuple[Hashable, Buffer]]:
        """Its buffers, each with a key that is the same wherever the same memory is meant."""
        for buffer in self.plan.buffers:
            # An image's border is its padding, so only scratch images of the very same size can be shared.
            shared = buffer.role == Role.CONSTANT or (buffer.role == Role.SCRATCH and buffer.texture)
            yield self.tensors.get(buffer.name, buffer if shared else (self, buffer.name)), buffer

    def step(self, placed: Mapping[Hashable, Buffer]) -> Step:
        buffers = {buffer.name: replace(placed[key], region=None) for key, buffer in self.buffers()}
        given: dict[str, Argument] = {name: buffer.name for name, buffer in buffers.items()}
        if isinstance(self.operation, Convolution):
            starts = {name: view.offset for name, view in _views(self.operation).items()}
            given |= {CONSTANTS.name: bytes(self.operation.constants), SLICE_STARTS.name: starts_argument(starts)}

        def stage(launches: tuple[Launch, ...]) -> tuple[Launch, ...]:
            return tuple(launch.replacing(given) for launch in launches)

        plan = Plan(tuple(dict.fromkeys(buffers.values())), stage(self.plan.prepare), stage(self.plan.launches))
        return Step(_name(self.operation), self.operation.origins, plan, self.choice, self.operation)


def _part(
    operation: Operation,
    static: Set[Tensor],
    facts: Facts,
    choose: Choose,
    dynamic_shape: bool,
    winners: TunedSizings | None,
) -> _Part:
    """Plans an operation. One whose result is static runs only when the weights are prepared."""
    is_static, choice = operation.output.tensor in static, None
    if isinstance(operation, Convolution):
        choice = choose(_layer(operation))
        tensors = {name: view.tensor for name, view in _views(operation).items()}
        plan = choice.plan if tensors["weights"] in static else choice.plan.preparing_in_each_call()
    else:
        generated = tuned_plan(operation, facts, winners, dynamic_shape=dynamic_shape or is_static)
        plan, tensors = generated.finished(), generated.external()
    return _Part(
        operation, Plan(plan.buffers, plan.prepare + plan.launches, ()) if is_static else plan, tensors, choice
    )


def _views(convolution: Convolution) -> dict[str, View]:
    """Its operands, by the names of its Plan's buffers."""
    weights, bias = views_of(convolution.weights, convolution.bias)
    views = {"input": convolution.input, RESIDUAL: convolution.residual, "weights": weights, "bias": bias}
    views |= convolution.parameters | convolution.wide_views if isinstance(convolution, Block) else {}
    views |= {AFFINE: convolution.affine, "output": convolution.output}
    return {name: view for name, view in views.items() if view}


def _layer(convolution: Convolution) -> Layer:
    name, problem, weights = _name(convolution), convolution.problem, views_of(convolution.weights)[0]
    if weights.tensor.data is None:
        return Layer(name, problem)
    values = weights.values.reshape(problem.weights_shape)
    layer = Layer(name, problem, weights=lambda: values)
    return with_weights([layer])[0] if problem.can_skip_zeros and once(sparsity_of, values) != DENSE else layer


def _name(operation: Operation) -> str:
    """The name of its first node. Only a copy into another layout or type has none."""
    return operation.origins[0].name if operation.origins else "copy"
