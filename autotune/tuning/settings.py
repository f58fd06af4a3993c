"""What a tuning run is asked to do."""

import math
import re
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path

from autotune.algorithms import Space, algorithm_named, overridden, packaged_spaces
from autotune.common.errors import InputError, unknown
from autotune.problems.limits import Limits
from autotune.runners.base import Timeouts
from autotune.search.strategies import STRATEGIES

#: The budget when neither it nor a number of trials is given.
SECONDS_PER_LAYER, MOST_SECONDS = 20, 180
UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


@dataclass(frozen=True, kw_only=True)
class Settings:
    #: Wall time for the whole run, in seconds.
    budget: float | None = None
    #: Distinct configurations for each layer, earlier runs included.
    trials: int | None = None
    algorithms: tuple[str, ...] = ()
    space: Path | None = None
    sampler: str | None = None
    seed: int = 0
    #: Measure everything anew.
    fresh: bool = False
    limits: Limits = field(default_factory=Limits)
    #: Start from the winners that ship with the package, besides those of the user's database.
    use_shipped: bool = True
    timeouts: Timeouts = field(default_factory=Timeouts)

    def __post_init__(self) -> None:
        if self.budget is not None and not (isinstance(self.budget, Real) and 0 < self.budget < math.inf):
            raise InputError(f"budget must be a time above 0, such as 90s or 5m, not {self.budget!r}")
        if self.trials is not None and not (isinstance(self.trials, Integral) and self.trials > 0):
            raise InputError(f"trials must be a whole number above 0, not {self.trials!r}")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"seed must be a whole number, 0 or more, not {self.seed!r}")
        if self.sampler not in (None, *STRATEGIES):
            raise unknown("sampler", self.sampler, STRATEGIES)
        for name in self.algorithms:
            algorithm_named(name)

    def seconds(self, layers: int) -> float:
        if self.budget is not None:
            return self.budget
        return math.inf if self.trials or self.sampler == "grid" else min(SECONDS_PER_LAYER * layers, MOST_SECONDS)

    def spaces(self, profile: str) -> dict[str, Space]:
        spaces = packaged_spaces(profile)
        if self.space is not None:
            spaces = overridden(spaces, self.space, profile)
        return {name: space for name, space in spaces.items() if name in (self.algorithms or spaces)}


def seconds_in(budget: float | str | None) -> float | None:
    """Reads `90`, `90s`, `1.5m` or `2h`."""
    if not isinstance(budget, str):
        return budget
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*", budget.lower())
    if not match or match[2] not in UNITS:
        raise InputError(f"budget must be a time above 0, such as 90s or 5m, not {budget!r:.60}")
    return float(match[1]) * UNITS[match[2]]
