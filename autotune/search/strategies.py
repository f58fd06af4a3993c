"""Ways to put a family's points in order. The family takes the first that is valid and new."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution

from autotune.search.surrogate import Floats, Points, Surrogate

#: Each parameter's index into its values.
Point = tuple[int, ...]
Results = Mapping[Point, float]

CHUNK = 256


class Random:
    """Proposes every point in random order. A space of over `patience` points is sampled that often instead."""

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, patience: int) -> None:
        self._sizes, self._rng, self._patience = np.array(sizes), rng, patience
        self._count = math.prod(sizes)
        self._unvisited: Iterator[Point] | None = None

    def candidates(self, results: Results) -> Iterator[Point]:
        if self._count > self._patience:
            return itertools.chain.from_iterable(_tuples(self._draw(CHUNK)) for _ in range(self._patience // CHUNK))
        if self._unvisited is None:
            chunks = np.array_split(self._rng.permutation(self._count), self._count // CHUNK + 1)
            points = (np.stack(np.unravel_index(chunk, self._sizes.tolist()), axis=1) for chunk in chunks)
            self._unvisited = itertools.chain.from_iterable(map(_tuples, points))
        return self._unvisited

    def _draw(self, count: int) -> Points:
        return self._rng.integers(self._sizes, size=(count, len(self._sizes)))


class Grid(Random):
    """The exhaustive sweep, in order."""

    def candidates(self, results: Results) -> Iterator[Point]:
        self._unvisited = self._unvisited or itertools.product(*map(range, self._sizes))
        return self._unvisited


class Tpe(Random):
    """Optuna's tree-structured Parzen estimator. If it suggests only tried or invalid points, a random one is next."""

    ASKS = 8

    def candidates(self, results: Results) -> Iterator[Point]:
        space: dict[str, BaseDistribution] = {
            str(axis): IntDistribution(0, int(size) - 1) for axis, size in enumerate(self._sizes)
        }
        study = quiet_study(optuna.samplers.TPESampler(seed=int(self._rng.integers(2**32))))
        study.add_trials(
            optuna.trial.create_trial(params=dict(zip(space, point, strict=True)), distributions=space, value=value)
            for point, value in results.items()
        )
        asked = (tuple(study.ask(space).params[axis] for axis in space) for _ in range(self.ASKS))
        return itertools.chain(asked, super().candidates(results))


class Modelled(Random):
    """Proposes neighbours of the best points and random ones, ordered by a surrogate's upper confidence bound."""

    #: Until this many are measured, proposals are random.
    WARM_UP = 6
    #: Fitting the model takes cubic time, so it sees only the best and the latest.
    BEST_POINTS, LATEST_POINTS = 100, 60
    PARENTS, NEIGHBOURS, RANDOM_CANDIDATES = 10, 500, 300
    #: The range of the bound's width, in standard deviations.
    BETA = (0.5, 4.0)

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, patience: int) -> None:
        super().__init__(sizes, rng, patience)
        self._surrogate = Surrogate(sizes)

    def candidates(self, results: Results) -> Iterator[Point]:
        informed = len(results) >= self.WARM_UP and math.isfinite(min(results.values()))
        return itertools.chain(_tuples(self._ranked(results)) if informed else (), super().candidates(results))

    def _ranked(self, results: Results) -> Points:
        by_value = sorted(results, key=results.__getitem__)
        known = list(dict.fromkeys(by_value[: self.BEST_POINTS] + list(results)[-self.LATEST_POINTS :]))
        self._surrogate.fit(np.array(known), _speeds(np.array([results[point] for point in known])))

        pool = np.concatenate(
            [self._neighbours(np.array(by_value[: self.PARENTS])), self._draw(self.RANDOM_CANDIDATES)]
        )
        mean, deviation = self._surrogate.predict(pool)
        # Beta is random, so that proposals made before the last one is measured do not all look alike.
        upper_bound = mean + self._rng.uniform(*self.BETA) * deviation
        return np.asarray(pool[np.argsort(-upper_bound, kind="stable")])

    def _neighbours(self, parents: Points) -> Points:
        """Random copies of the parents with one to three parameters changed. Better parents get more."""
        count = self.NEIGHBOURS
        points = parents[np.minimum(self._rng.geometric(0.3, count), len(parents)) - 1]
        rows, free = np.arange(count), np.flatnonzero(self._sizes > 1)
        for share in (1.0, 0.6, 0.3):
            changed = rows[self._rng.random(count) < share]
            columns = self._rng.choice(free, len(changed))
            steps = self._rng.integers(1, self._sizes[columns])
            points[changed, columns] = (points[changed, columns] + steps) % self._sizes[columns]
        return np.asarray(points)


def _speeds(values: Floats) -> Floats:
    """Scores times from 1 for the best to 0 for a failure, so that how slow the slow ones are does not matter."""
    finite = values[np.isfinite(values)]
    # Values that are not times can be zero or less. They are shifted up by their spread.
    shift = 0.0 if finite.min() > 0 else float(np.median(finite) - 2 * finite.min() + 1e-300)
    shifted = np.maximum(values + shift, 1e-300)
    return np.asarray(shifted.min() / shifted)


def _tuples(points: Points) -> Iterator[Point]:
    return (tuple(point.tolist()) for point in points)


def quiet_study(sampler: optuna.samplers.BaseSampler) -> optuna.Study:
    """Creates a study in memory, without Optuna's announcement on standard error."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    return study


STRATEGIES = {"model": Modelled, "tpe": Tpe, "random": Random, "grid": Grid}
DEFAULT_STRATEGY = "model"
