"""One family of configurations, and the choice of the next one to try in it."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from autotune.search.surrogate import Points, Surrogate

Config = Mapping[str, int]
Parameters = Mapping[str, Sequence[int]]
Point = tuple[int, ...]

#: Until this many are measured, proposals are random.
WARM_UP = 3
#: The surrogate costs the cube of its points, so it sees only the best and the latest.
BEST_POINTS, LATEST_POINTS = 100, 40
PARENTS, NEIGHBOURS, STRANGERS = 6, 400, 60
#: A space up to this size is listed to find its last configurations; a larger one is sampled this often.
LISTABLE = 20_000


class Family:
    def __init__(self, parameters: Parameters, valid: Callable[[Config], bool], rng: np.random.Generator) -> None:
        self.parameters = parameters
        self._valid, self._rng = valid, rng
        self._sizes = np.array([len(values) for values in parameters.values()])
        self._surrogate = Surrogate(self._sizes.tolist())
        #: Points that were proposed, or found to be invalid.
        self._spent: set[Point] = set()
        self.results: dict[Point, float] = {}
        self.proposed = 0
        self.exhausted = False

    def point(self, config: Config) -> Point | None:
        """None for a configuration outside the space."""
        try:
            return tuple(values.index(config[name]) for name, values in self.parameters.items())
        except (KeyError, ValueError):
            return None

    def config(self, point: Point) -> dict[str, int]:
        return {name: values[i] for (name, values), i in zip(self.parameters.items(), point, strict=True)}

    def claim(self, point: Point) -> bool:
        """True once for each valid point."""
        if point in self._spent:
            return False
        self._spent.add(point)
        valid = self._valid(self.config(point))
        self.proposed += valid
        return valid

    def record(self, point: Point, value: float) -> None:
        self.proposed += point not in self._spent
        self._spent.add(point)
        self.results[point] = value

    @property
    def best(self) -> float:
        return min(self.results.values(), default=math.inf)

    def propose(self) -> Point | None:
        """A valid point that was never proposed before, or None when there is none left to find."""
        point = next(filter(self.claim, self._candidates()), None)
        self.exhausted = point is None
        return point

    def _candidates(self) -> Iterable[Point]:
        if len(self.results) >= WARM_UP and math.isfinite(self.best):
            yield from map(tuple, self._ranked().tolist())
        if math.prod(self._sizes.tolist()) <= LISTABLE:
            points = self._rng.permutation(list(itertools.product(*map(range, self._sizes))))
        else:
            points = self._strangers(LISTABLE)
        yield from (tuple(point.tolist()) for point in points)

    def _ranked(self) -> Points:
        """Neighbours of the best points and some strangers, the most promising first."""
        by_value = sorted(self.results, key=self.results.__getitem__)
        known = list(dict.fromkeys(by_value[:BEST_POINTS] + list(self.results)[-LATEST_POINTS:]))
        # Speeds rather than times: how slow the slow ones are does not matter, and a failure is simply 0.
        speeds = self.best / np.array([self.results[point] for point in known])
        self._surrogate.fit(np.array(known), speeds)

        pool = np.concatenate([self._neighbours(np.array(by_value[:PARENTS])), self._strangers(STRANGERS)])
        mean, deviation = self._surrogate.predict(pool)
        # The optimism varies, so that proposals made before the last one is measured do not all look alike.
        return pool[np.argsort(-(mean + self._rng.uniform(0.3, 2.0) * deviation), kind="stable")]

    def _neighbours(self, parents: Points) -> Points:
        """Parents with one to three parameters changed, and the better parents more often."""
        points = parents[np.minimum(self._rng.geometric(0.4, NEIGHBOURS), len(parents)) - 1]
        rows, free = np.arange(NEIGHBOURS), np.flatnonzero(self._sizes > 1)
        for share in (1.0, 0.6, 0.3):
            changed = rows[self._rng.random(NEIGHBOURS) < share]
            columns = self._rng.choice(free, len(changed))
            steps = self._rng.integers(1, self._sizes[columns])
            points[changed, columns] = (points[changed, columns] + steps) % self._sizes[columns]
        return points

    def _strangers(self, count: int) -> Points:
        return self._rng.integers(self._sizes, size=(count, len(self._sizes)))
