"""A search over several families of configurations, driven by ask and tell."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from autotune.common.errors import unknown
from autotune.search.family import Config, Family, Parameters
from autotune.search.strategies import DEFAULT_STRATEGY, STRATEGIES, Point

#: How strongly the choice of a family favours the one that looks fastest.
INVERSE_TEMPERATURE = 10


class Proposal(NamedTuple):
    family: str
    config: Config


class Search:
    """Minimises a value, which must be positive to compare several families. A value of infinity is a failure.

    It proposes only valid configurations, and none twice: those enqueued first, then what a strategy favours. Optuna's
    samplers can do neither, so its TPE is only one of the strategies.
    """

    def __init__(
        self,
        families: Mapping[str, Parameters],
        valid: Callable[[str, Config], bool],
        *,
        seed: int,
        strategy: str | None = None,
        patience: int = 20_000,
    ) -> None:
        """Starts a search. It gives a family up after `patience` configurations in a row that are invalid or tried."""
        if strategy not in (None, *STRATEGIES):
            raise unknown("sampler", strategy, STRATEGIES)
        self._rng = np.random.default_rng(seed)
        self._families = {
            name: Family(values, partial(valid, name), strategy or DEFAULT_STRATEGY, self._rng, patience)
            for name, values in families.items()
        }
        self._enqueued: deque[tuple[str, Point]] = deque()

    def tell(self, family: str, config: Config, value: float) -> None:
        """Records a configuration's value, whether or not it was proposed. One outside the space is ignored."""
        if (point := self._point(family, config)) is not None:
            self._families[family].record(point, value)

    def enqueue(self, family: str, config: Config, *, urgent: bool = True) -> None:
        """Has a configuration proposed next or, unless `urgent`, when its family is next picked. It may be invalid."""
        if (point := self._point(family, config)) is None:
            return
        if urgent:
            self._enqueued.append((family, point))
        else:
            self._families[family].starts.append(point)

    def drop(self, family: str) -> None:
        self._families[family].dropped = True

    def ask(self) -> Proposal | None:
        """The next configuration to measure, or None when there is none left."""
        while self._enqueued:
            name, first = self._enqueued.popleft()
            if self._families[name].claim(first):
                return Proposal(name, self._families[name].config(first))
        while names := [name for name, family in self._families.items() if not family.exhausted]:
            names = [name for name in names if not self._families[name].dropped] or names
            name = names[self._rng.choice(len(names), p=_probabilities([self._families[name] for name in names]))]
            # Its matrices are small, and BLAS's threads would compete with the builders and a CPU device.
            with _thread_pools().limit(limits=1, user_api="blas"):
                if point := self._families[name].propose():
                    return Proposal(name, self._families[name].config(point))
        return None

    def _point(self, family: str, config: Config) -> Point | None:
        return self._families[family].point(config) if family in self._families else None


def _probabilities(families: list[Family]) -> list[float]:
    """Each family's chance to be picked. It rises with the upper confidence bound on the family's speed."""
    fastest = min(family.best for family in families)
    weights = []
    for family in families:
        speed = fastest / family.best if fastest > 0 and math.isfinite(family.best) else 0.5
        weights.append((speed * (1 + 1 / math.sqrt(family.proposed + 0.5))) ** INVERSE_TEMPERATURE)
    return [weight / sum(weights) for weight in weights]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
