"""Search spaces: the values worth trying for each parameter, and the configurations to start from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from autotune.algorithms.base import Algorithm, Config
from autotune.algorithms.sources import located
from autotune.common import documents
from autotune.common.documents import context, mapping
from autotune.common.errors import InputError, unknown
from autotune.layers.fields import integer
from autotune.plans.facts import ARCHITECTURES, PROFILES, Facts

SECTION_KEYS = ("values", "starts", "starts_on")


@dataclass(frozen=True)
class Space:
    algorithm: type[Algorithm]
    #: Every parameter's values, in rising order.
    values: Mapping[str, tuple[int, ...]]
    #: Known good configurations. The first one that is valid for a problem is the algorithm's default.
    starts: tuple[Config, ...]
    #: What takes their place on some of the `ARCHITECTURES`.
    starts_on: Mapping[str, tuple[Config, ...]] = field(default_factory=dict)

    def starts_for(self, facts: Facts) -> tuple[Config, ...]:
        return self.starts_on.get(facts.architecture, self.starts)


@cache
def own_space(algorithm: type[Algorithm], profile: str) -> Space:
    """Reads an algorithm's space from the YAML file that is named after it. Without parameters it needs none."""
    name, fixed = algorithm.name, {key: (value,) for key, value in _defaults(algorithm).items()}
    if not fixed:
        return Space(algorithm, {}, ({},))
    file = located(f"{name}.yaml", algorithm.folder(), "search_spaces")
    return overridden({name: Space(algorithm, fixed, ())}, file, profile)[name]


def overridden(spaces: Mapping[str, Space], file: Path, profile: str) -> dict[str, Space]:
    """Returns `spaces` with the values and starts that a file gives in place of their own."""
    result = dict(spaces)
    with context(file):
        for name, entry in mapping(documents.read(file)).items():
            if name not in spaces:
                raise unknown("algorithm", name, spaces)
            with context(name):
                result[name] = _amended(result[name], mapping(entry, (*SECTION_KEYS, *PROFILES)))
                for section in (key for key in PROFILES if key in entry):
                    with context(section):
                        amended = _amended(result[name], mapping(entry[section], SECTION_KEYS))
                    if section == profile:
                        result[name] = amended
    return result


def _amended(space: Space, section: Mapping[str, Any]) -> Space:
    algorithm = space.algorithm
    values = dict(space.values)
    for key, listed in _settings(algorithm, section.get("values", {})).items():
        if not (items := listed if isinstance(listed, list) else [listed]):
            raise InputError(f"{key} has no values; list at least one")
        values[key] = tuple(sorted({_value(algorithm, key, item) for item in items}))
    starts, starts_on = space.starts, dict(space.starts_on)
    if "starts" in section:  # Whoever lists starts means them for every architecture.
        starts, starts_on = _starts(algorithm, section["starts"]), {}
    for architecture, listed in mapping(section.get("starts_on", {}), ARCHITECTURES).items():
        starts_on[architecture] = _starts(algorithm, listed)
    return Space(algorithm, values, starts, starts_on)


def _starts(algorithm: type[Algorithm], listed: object) -> tuple[Config, ...]:
    if not isinstance(listed, list):
        raise InputError("starts must be a list of configurations")
    return tuple(
        _defaults(algorithm) | {key: _value(algorithm, key, text) for key, text in _settings(algorithm, start).items()}
        for start in listed
    )


def _settings(algorithm: type[Algorithm], entry: object) -> dict[str, Any]:
    given = mapping(entry)
    renamed = algorithm.with_current_names(given)
    if len(renamed) < len(given):
        raise InputError(f"{min(given.keys() - renamed.keys())} is also given under its new name; keep one of the two")
    return renamed


def _defaults(algorithm: type[Algorithm]) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in algorithm.parameters().items()}


def _value(algorithm: type[Algorithm], key: str, text: object) -> int:
    word = str(text).lower()
    value = word == "true" if word in ("true", "false") else integer(key, text)
    algorithm.validate({key: value})
    return bool(value) if isinstance(_defaults(algorithm)[key], bool) else int(value)
