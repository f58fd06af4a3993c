"""Tells what tuning gained a whole network."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from autotune.common.wording import duration
from autotune.graph.lowering import PlannedNetwork
from autotune.graph.operations import Graph
from autotune.graph.planning import planned
from autotune.graph.timing import noise_inputs, time_planned
from autotune.runners.locks import DeviceLock
from autotune.selection import Selector

#: Whole networks' times move by about this share from one measurement to the next.
NOISE = 0.03
ROUNDS = 3


class Gain:
    """Made before tuning, it keeps the kernels that the graphs then have. `selector` reads the database anew."""

    def __init__(self, graphs: Sequence[Graph], selector: Callable[[], Selector]) -> None:
        self._graphs, self._selector = graphs, selector
        self._before = self._planned()

    def message(self) -> str:
        """Times the old kernels and the new ones in turn, so that a busy moment passes for no gain or loss."""
        after = self._planned()
        if [one.plan for one in after] == [one.plan for one in self._before]:
            return f"Tuning found no faster kernel, so the device still takes {duration(self._time_us(after))}."
        rounds = [(self._time_us(self._before), self._time_us(after)) for _ in range(ROUNDS)]
        before_us, after_us = map(min, zip(*rounds, strict=True))
        verdict = f"{before_us / after_us:.2f}x as fast" if after_us < (1 - NOISE) * before_us else "no gain"
        return f"The device took {duration(before_us)} before tuning, and takes {duration(after_us)} now: {verdict}."

    def _planned(self) -> list[PlannedNetwork]:
        with DeviceLock((selector := self._selector()).device.hardware):  # A check runs kernels too.
            return [replace(planned(graph, selector), steps=()) for graph in self._graphs]

    def _time_us(self, networks: Sequence[PlannedNetwork]) -> float:
        device = self._selector().device
        return sum(time_planned(one, noise_inputs(one), device).network_us for one in networks)
