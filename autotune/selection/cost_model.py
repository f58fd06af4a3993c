"""Predicts a configuration's time from its workload, with coefficients that benchmarks/cost_model.py fitted."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from autotune.algorithms import Algorithm
from autotune.algorithms.counts import Counts, preparation
from autotune.algorithms.transposed import Transposed
from autotune.plans.facts import Facts

FILE = Path(__file__).with_suffix(".json")
#: The kinds of work overlap in part, so their times combine by a norm between their sum, at 1, and their maximum.
NORM = 1.5

#: Microseconds for each of a workload's counts, by its name.
Coefficients = Mapping[str, float]


def time_us(counts: Counts, coefficients: Coefficients) -> float:
    """The predicted time for a workload's counts. Launches overlap with nothing."""
    times = {name: count * coefficients.get(name, 0.0) for name, count in counts.items()}
    return times.pop("launches") + float(sum(time**NORM for time in times.values()) ** (1 / NORM))


@dataclass(frozen=True, eq=False)
class CostModel:
    """Each algorithm's coefficients. It is hashed by identity, so that its predictions can be cached."""

    #: It holds for this vendor's desktop GPUs that have these features.
    vendor: str
    features: list[str]
    #: By the algorithm's name: for a call, and for preparing the weights if it does that.
    call: Mapping[str, Coefficients]
    prepare: Mapping[str, Coefficients]
    #: For a call of all algorithms together. These serve for work that an algorithm's own trials never did.
    pooled: Coefficients

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls(**json.loads(file.read_text("utf-8")))

    def holds_for(self, facts: Facts) -> bool:
        return facts.profile == "desktop" and facts.vendor == self.vendor and set(self.features) <= set(facts.features)

    def predicted_us(self, algorithm: Algorithm, *, preparing: bool = False) -> float:
        """The predicted time of a configuration whose algorithm is in `call`."""
        if isinstance(algorithm, Transposed):
            return sum(self.predicted_us(part, preparing=preparing) for part in algorithm.parts)
        preparing |= not algorithm.problem.has_constant_weights
        prepare_us = time_us(preparation(algorithm), self.prepare.get(algorithm.name, {})) if preparing else 0.0
        return prepare_us + time_us(algorithm.workload(), {**self.pooled, **self.call[algorithm.name]})


@cache
def packaged_model() -> CostModel:
    return CostModel.read(FILE)
