"""Gives a whole graph checked kernels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import pyopencl as cl

from autotune.common.errors import AutotuneError
from autotune.common.progress import progress_if_slow
from autotune.devices import Device
from autotune.graph.blocks import Block, fuse_blocks
from autotune.graph.lowering import PlannedNetwork, layers_as_run, layers_of, lower
from autotune.graph.operations import Graph
from autotune.layers import Layer
from autotune.plans.facts import Facts
from autotune.problems.limits import Limits
from autotune.problems.tunable import Tunable
from autotune.selection import Choice, Selector
from autotune.selection.batches import Batch
from autotune.selection.blocks import beats_layers, has_kernel, serves
from autotune.selection.choice import Pick

#: Gives a layer as the reader's user knows it: with its name in their model, and with the zeros of its real weights.
Describe = Callable[[Layer], Layer]
Result = TypeVar("Result")


def blocks_to_tune(graph: Graph, facts: Facts, limits: Limits) -> list[Block]:
    """The blocks that compete with a graph's layers: the longest that the device has kernels for."""
    selector = Selector(Device(None, None, facts), limits, None, None)
    fused = fuse_blocks(graph, lambda block: has_kernel(selector, block.problem))
    return [one for one in fused.operations if isinstance(one, Block)]


def layers_to_tune(graph: Graph, facts: Facts | None, limits: Limits) -> list[Layer]:
    """Its convolutions, and then its blocks if the device is known."""
    blocks = blocks_to_tune(graph, facts, limits) if facts else []
    return layers_of(replace(graph, operations=(*graph.operations, *blocks)))


def separate_problems(block: Block, describe: Describe | None = None) -> Iterator[Tunable]:
    """The problems of a block's layers, with the zeros of their weights."""
    for layer in layers_as_run(Graph({}, {}, block.parts)):
        yield (describe(layer) if describe else layer).problem


def wins(selector: Selector, block: Block, describe: Describe | None = None) -> bool:
    """Whether a block is expected to be faster than its layers."""
    return beats_layers(selector, block.problem, separate_problems(block, describe))


class Selection:
    """A graph's convolutions and the blocks that win over them, which can be given kernels for their sizes or any."""

    def __init__(
        self,
        graph: Graph,
        selector: Selector,
        *,
        exact: bool = False,
        context: cl.Context | None = None,
        describe: Describe | None = None,
    ) -> None:
        self._separate, self._selector, self._describe = graph, selector, describe
        #: The tuned sizings of generated kernels.
        self.winners = selector.sizings()
        self._batch = Batch(selector, (), exact, context=context)
        self.use_blocks(lambda block: wins(selector, block, describe))

    def use_blocks(self, is_wanted: Callable[[Block], bool]) -> None:
        """Makes its `layers` and `problems` those of the graph with these blocks."""
        self._is_wanted, self._graph = is_wanted, fuse_blocks(self._separate, is_wanted)
        self.layers = layers_as_run(self._graph)
        described = list(map(self._describe, self.layers)) if self._describe else self.layers
        self.problems = tuple(layer.problem for layer in described)
        names = [f"layer {layer.name!r}" for layer in described if self._describe]
        self._batch = replace(self._batch, problems=self.problems, names=names)

    def proposed(self) -> list[tuple[Tunable, Choice]]:
        """Each problem with its first choice that is not known to fail."""
        choices = self._falling_back(lambda: self._batch.propose(), dynamic_shape=False)
        return list(zip(self.problems, choices, strict=True))

    def planned(
        self, *, dynamic_shape: bool = False, picks: Sequence[Pick | None] = (), ahead: bool = False
    ) -> PlannedNetwork:
        """Plans the network, and checks each kernel if the device is attached. See `Batch.propose` for `picks`.

        With `ahead`, the same workers also build its configurations' dynamic-shape programs.
        """
        by_layer = dict(zip(self.layers, picks, strict=False))

        def attempt() -> PlannedNetwork:
            return self._planned(dynamic_shape, [by_layer.get(layer) for layer in self.layers if picks], ahead)

        return self._falling_back(attempt, dynamic_shape=dynamic_shape)

    def _falling_back(self, attempt: Callable[[], Result], *, dynamic_shape: bool) -> Result:
        """A block for which no kernel passes its check gives way to its layers."""
        try:
            return attempt()
        except AutotuneError:
            blocks, is_wanted = (
                {one.problem for one in self._graph.operations if isinstance(one, Block)},
                self._is_wanted,
            )
            options = {"exact": self._batch.exact, "context": self._batch.context, "dynamic_shape": dynamic_shape}
            if not (failed := {one for one in blocks if not serves(self._selector, one, **options)}):
                raise
        self.use_blocks(lambda block: block.problem not in failed and is_wanted(block))
        return self._falling_back(attempt, dynamic_shape=dynamic_shape)

    def _planned(self, dynamic_shape: bool, picks: Sequence[Pick | None], ahead: bool) -> PlannedNetwork:
        batch = replace(self._batch, dynamic_shape=dynamic_shape)
        with progress_if_slow("building and checking kernels", in_logs=False) as show, batch.building() as builds:
            network = self._lowered(proposed := batch.propose(picks, builds), dynamic_shape)
            if self._selector.device.handle is None:
                return network
            plans = [network.plan]
            if ahead:
                later = replace(batch, dynamic_shape=True).propose([choice.pick for choice in proposed])
                plans.append(self._lowered(later, True).plan)
            checked = batch.check(proposed, plans, show, builds)
        return network if checked == proposed else self._lowered(checked, dynamic_shape)

    def _lowered(self, choices: Sequence[Choice], dynamic_shape: bool) -> PlannedNetwork:
        chosen = {(layer.name, layer.problem): choice for layer, choice in zip(self.layers, choices, strict=True)}
        facts, portable = self._selector.device.facts, self._selector.limits.portable
        return lower(
            self._graph,
            facts,
            lambda layer: chosen[layer.name, layer.problem],
            portable=portable,
            dynamic_shape=dynamic_shape,
            winners=self.winners,
        )
