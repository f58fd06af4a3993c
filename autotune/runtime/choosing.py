"""The selection as a library call needs it: cached, and not stopped by a bad database."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Self, TypeVar

import pyopencl as cl

from autotune.algorithms import ALGORITHMS
from autotune.common.errors import StoreError
from autotune.common.paths import Location
from autotune.devices import Device
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.problems.tunable import Tunable
from autotune.runners.base import Launcher
from autotune.selection import Choice, Selector, SpecialisationCache
from autotune.selection.verification import sizeless
from autotune.selection.warning import warn_once
from autotune.store import stamp

#: The most entries in each cache here.
MAX_CHOICES = 1024

Value = TypeVar("Value")


@dataclass(frozen=True)
class Request:
    """All that a choice depends on, besides the problem."""

    device: Device
    limits: Limits
    db: Location
    exact: bool
    preparing: bool = False
    context: cl.Context | None = None
    launcher: Launcher | None = None
    #: Changes when the database may have, or a plugin was loaded.
    version: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, device: Device, limits: Limits, db: Location, through: cl.Context | Launcher, exact: bool = False
    ) -> Self:
        """A request for kernels that have passed their checks `through` what will launch them."""
        context, launcher = (None, through) if isinstance(through, Launcher) else (through, None)
        return cls(device, limits, db, exact, context=context, launcher=launcher)

    def ask(self, select: Callable[..., Choice], problem: Problem) -> Choice:
        """Calls `Selector.select` or a stand-in for it."""
        return self.with_selector(lambda selector: select(selector, problem, exact=self.exact, context=self.context))

    def with_selector(self, use: Callable[[Selector], Value]) -> Value:
        """A database that cannot be read is left out, with a warning."""

        def from_database(db: Location | None) -> Value:
            selector = Selector.open(self.device, self.limits, db, preparing=self.preparing)
            return use(replace(selector, launcher=self.launcher))

        try:
            return from_database(self.db)
        except StoreError as error:
            warn_once(f"{error}. Its results are not used.")
            return from_database(None)


@dataclass(frozen=True)
class LayerChoices:
    """What one layer was given for its input sizes."""

    #: New results or other limits may change the choices, but do not renew the allowance of specialised builds.
    _specialised: dict[Hashable, set[Tunable]] = field(default_factory=dict)
    _caches: dict[Hashable, SpecialisationCache] = field(default_factory=dict)
    _dynamic: dict[Hashable, Choice] = field(default_factory=dict)

    def choice(self, problem: Problem, request: Request) -> Choice:
        specialised = _entry(self._specialised, request.device, set[Tunable])
        key = request.device, request.limits, request.db, request.preparing, request.version
        cache = _entry(self._caches, key, partial(SpecialisationCache, specialised))
        if cache.specialises(problem):
            return cache.count(problem, _specialised_choice(problem, request))
        return _entry(self._dynamic, (problem, request), partial(request.ask, cache.select, problem))


#: `conv2d` has no object to stand for a layer, so calls that differ only in their input's size count as one layer.
_function_layers: dict[Hashable, LayerChoices] = {}


def choose(problem: Problem, device: Device, limits: Limits, db: Location, *, exact: bool) -> Choice:
    """The choice for a layer's first input size. Nothing is run to check it."""
    return Request(device, limits, db, exact).ask(Selector.select, problem)


def checked_choice(
    problem: Problem,
    device: Device,
    limits: Limits,
    db: Location,
    through: cl.Context | Launcher,
    *,
    exact: bool,
    preparing: bool,
    layer: LayerChoices | None = None,
) -> Choice:
    """A choice that has passed its check `through` what will launch it. The database is queried only after changes."""
    if layer is None:
        layer = _entry(_function_layers, sizeless(problem), LayerChoices)
    version = *stamp(db), len(ALGORITHMS)
    return layer.choice(
        problem, replace(Request.of(device, limits, db, through, exact), preparing=preparing, version=version)
    )


@lru_cache(maxsize=MAX_CHOICES)
def _specialised_choice(problem: Problem, request: Request) -> Choice:
    """The choice with constant sizes. It does not depend on a layer's other sizes, so equal layers share it."""
    return request.ask(Selector.select, problem)


def _entry(entries: dict[Hashable, Value], key: Hashable, make: Callable[[], Value]) -> Value:
    """The entry for a key, which is made if need be. The oldest are dropped past the limit."""
    if (found := entries.get(key)) is None:
        found = entries.setdefault(key, make())
        for oldest in list(entries)[:-MAX_CHOICES]:
            entries.pop(oldest, None)
    return found
