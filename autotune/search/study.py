"""An Optuna study over several families of configurations, driven by ask and tell."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from autotune.common.errors import unknown
from autotune.search.family import Config, Family, Parameters
from autotune.search.strategies import DEFAULT_STRATEGY, STRATEGIES, Point, quiet_study

FAMILY = "family"
#: How strongly the choice of a family favours the one that looks fastest.
INVERSE_TEMPERATURE = 10


@dataclass(frozen=True)
class Proposal:
    family: str
    config: Config
    trial: optuna.Trial


class Sampler(optuna.samplers.BaseSampler):
    """Proposes only valid configurations, and none twice: those enqueued first, then what a strategy favours.

    Optuna's own samplers can do neither, and on discrete spaces many of their proposals are repeats.
    """

    def __init__(self, families: Mapping[str, Family], rng: np.random.Generator) -> None:
        self.families, self._rng = families, rng
        self.enqueued: deque[tuple[str, Point]] = deque()
        self._chosen: dict[str, Any] = {}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._chosen[param_name]

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        """Chooses a trial's parameters together, since constraints tie them. Optuna then reads them one by one."""
        self._chosen = {}
        if choice := self._choose():
            name, point = choice
            self._chosen = _params(name, self.families[name].config(point))

    @property
    def has_choice(self) -> bool:
        return bool(self._chosen)

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if state == TrialState.COMPLETE and values:
            name = trial.params[FAMILY]
            family = self.families[name]
            point = family.point({key: trial.params[f"{name}.{key}"] for key in family.parameters})
            assert point is not None
            family.record(point, values[0])

    def _choose(self) -> tuple[str, Point] | None:
        while self.enqueued:
            name, first = self.enqueued.popleft()
            if self.families[name].claim(first):
                return name, first
        while names := [name for name, family in self.families.items() if not family.exhausted]:
            names = [name for name in names if not self.families[name].dropped] or names
            name = names[self._rng.choice(len(names), p=self._probabilities([self.families[name] for name in names]))]
            # Its matrices are small, and BLAS's threads would compete with the builders and a CPU device.
            with _thread_pools().limit(limits=1, user_api="blas"):
                if point := self.families[name].propose():
                    return name, point
        return None

    @staticmethod
    def _probabilities(families: list[Family]) -> list[float]:
        """Each family's chance to be picked. It rises with the upper confidence bound on the family's speed."""
        fastest = min(family.best for family in families)
        weights = []
        for family in families:
            speed = fastest / family.best if fastest > 0 and math.isfinite(family.best) else 0.5
            weights.append((speed * (1 + 1 / math.sqrt(family.proposed + 0.5))) ** INVERSE_TEMPERATURE)
        return [weight / sum(weights) for weight in weights]


class Search:
    """Minimises a value, which must be positive to compare several families. A value of infinity is a failure."""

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
        rng = np.random.default_rng(seed)
        self._families = {
            name: Family(values, partial(valid, name), strategy or DEFAULT_STRATEGY, rng, patience)
            for name, values in families.items()
        }
        self._sampler = Sampler(self._families, rng)
        self.study = quiet_study(self._sampler)

    def remember(self, family: str, config: Config, value: float) -> None:
        """Adds an earlier measurement, if it lies in the space."""
        if (point := self._point(family, config)) is None:
            return
        known = self._families[family]
        choices = _params(family, known.parameters) | {FAMILY: list(self._families)}
        distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(values) for name, values in choices.items()
        }
        params = _params(family, known.config(point))
        self.study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=value))
        known.record(point, value)

    def enqueue(self, family: str, config: Config, *, urgent: bool = True) -> None:
        """Has a configuration proposed next or, unless `urgent`, when its family is next picked. It may be invalid."""
        if (point := self._point(family, config)) is None:
            return
        if urgent:
            self._sampler.enqueued.append((family, point))
        else:
            self._families[family].starts.append(point)

    def drop(self, family: str) -> None:
        self._families[family].dropped = True

    def ask(self) -> Proposal | None:
        """The next configuration to measure, or None when there is none left."""
        trial = self.study.ask()
        if not self._sampler.has_choice:
            self.study.tell(trial, state=TrialState.FAIL)
            return None
        family = trial.suggest_categorical(FAMILY, list(self._families))
        parameters = self._families[family].parameters
        config = {key: trial.suggest_categorical(f"{family}.{key}", values) for key, values in parameters.items()}
        return Proposal(family, config, trial)

    def tell(self, proposal: Proposal, value: float | None) -> None:
        """Records a proposal's value, which is None if it was not measured."""
        self.study.tell(proposal.trial, value, TrialState.FAIL if value is None else TrialState.COMPLETE)

    def _point(self, family: str, config: Config) -> Point | None:
        return self._families[family].point(config) if family in self._families else None


def _params(family: str, config: Mapping[str, Any]) -> dict[str, Any]:
    return {FAMILY: family} | {f"{family}.{key}": value for key, value in config.items()}


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
