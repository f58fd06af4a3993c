"""One family of configurations: which were tried, with what result, and which comes next."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from autotune.search.strategies import STRATEGIES, Point

Config = Mapping[str, int]
Parameters = Mapping[str, Sequence[int]]


class Family:
    def __init__(
        self,
        parameters: Parameters,
        valid: Callable[[Config], bool],
        strategy: str,
        rng: np.random.Generator,
        patience: int,
    ) -> None:
        self.parameters, self._valid = parameters, valid
        self._strategy = STRATEGIES[strategy]([len(values) for values in parameters.values()], rng, patience)
        #: Points that were proposed, or found to be invalid.
        self._visited: set[Point] = set()
        self.results: dict[Point, float] = {}
        #: The points to try before the strategy is asked.
        self.starts: deque[Point] = deque()
        self.proposed = 0
        self.exhausted = False
        #: Whether the family cannot win, and so is searched only when nothing else is left.
        self.dropped = False

    def point(self, config: Config) -> Point | None:
        """A configuration's index into each parameter's values, or None if it lies outside the space."""
        try:
            return tuple(values.index(config[name]) for name, values in self.parameters.items())
        except (KeyError, ValueError):
            return None

    def config(self, point: Point) -> dict[str, int]:
        return {name: values[i] for (name, values), i in zip(self.parameters.items(), point, strict=True)}

    def claim(self, point: Point) -> bool:
        """Marks a point as visited, and says whether it is valid and new."""
        if point in self._visited:
            return False
        self._visited.add(point)
        valid = bool(self._valid(self.config(point)))
        self.proposed += valid
        return valid

    def record(self, point: Point, value: float) -> None:
        self.proposed += point not in self._visited
        self._visited.add(point)
        self.results[point] = value

    @property
    def best(self) -> float:
        return min(self.results.values(), default=math.inf)

    def propose(self) -> Point | None:
        """A valid point that was never proposed before, or None when there is none left to find."""
        while self.starts:
            if self.claim(start := self.starts.popleft()):
                return start
        point = next(filter(self.claim, self._strategy.candidates(self.results)), None)
        self.exhausted = point is None
        return point
