"""The search as a plain function."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from autotune.common.errors import InputError
from autotune.search.study import Search

#: How many configurations are looked at for one that is valid and new, before none is taken to be left.
PATIENCE = 2**20


def minimize(
    parameters: Mapping[str, Iterable[Any]],
    objective: Callable[[dict[str, Any]], float],
    *,
    valid: Callable[[dict[str, Any]], bool] | None = None,
    trials: int,
    seed: int = 0,
    sampler: str | None = None,
) -> list[tuple[dict[str, Any], float]]:
    """Tries up to `trials` distinct valid configurations, and gives them with their values, in that order.

    `parameters` maps each name to its values. An objective of `inf` is a failure. `sampler` is `model`
    (the default), `tpe`, `random` or `grid`.
    """
    for name, number in (("trials", trials), ("seed", seed)):
        if not isinstance(number, Integral) or number < 0:
            raise InputError(f"{name} must be a whole number, 0 or more, not {number!r}")
    if not isinstance(parameters, Mapping) or not parameters:
        raise InputError("parameters must map at least one name to a list of values")
    values = {name: _distinct(name, listed) for name, listed in parameters.items()}

    def config_of(indices: Mapping[str, int]) -> dict[str, Any]:
        return {name: values[name][index] for name, index in indices.items()}

    space = {"": {name: tuple(range(len(listed))) for name, listed in values.items()}}
    search = Search(
        space,
        lambda _, indices: valid is None or valid(config_of(indices)),
        seed=seed,
        strategy=sampler,
        patience=PATIENCE,
    )
    tried: list[tuple[dict[str, Any], float]] = []
    while len(tried) < trials and (proposal := search.ask()):
        value = float(objective(config_of(proposal.config)))
        search.tell(proposal, math.inf if math.isnan(value) else max(value, -1e300))
        tried.append((config_of(proposal.config), value))
    return tried


def _distinct(name: str, listed: Iterable[Any]) -> list[Any]:
    """A parameter's values, each once. Numbers are sorted, since the model takes neighbours to be more alike."""
    if isinstance(listed, str) or not isinstance(listed, Iterable) or not (values := list(listed)):
        raise InputError(f"parameter {name!r} needs a list of at least one value, not {listed!r:.60}")
    if all(isinstance(value, Real) for value in values):
        return sorted(set(values))
    return [value for index, value in enumerate(values) if value not in values[:index]]
