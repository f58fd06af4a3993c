"""The results that ship with the package. They are opened only when needed, since most devices have none."""

from functools import cache
from pathlib import Path

from autotune import store
from autotune.plans.facts import Facts
from autotune.store.locations import device_models


def opened(file: Path) -> "store.Store | None":
    return _opened(file, store.stamp(file))


def may_have(file: Path, facts: Facts, *, or_similar: bool = False) -> bool:
    """Whether it may have results of this device model, or else of one whose winners could serve as guesses."""
    models = _device_models(file, store.stamp(file))
    return models is None or any(name == facts.name or (or_similar and own == facts.profile) for name, own in models)


@cache
def _opened(file: Path, version: tuple[int, ...]) -> "store.Store | None":
    return store.Store.existing(file)


@cache
def _device_models(file: Path, version: tuple[int, ...]) -> list[tuple[str, str]] | None:
    return device_models(file)
