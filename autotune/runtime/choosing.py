"""The selection as a library call needs it: remembered, and not stopped by a bad database."""

from functools import lru_cache

import pyopencl as cl

from autotune.algorithms import ALGORITHMS
from autotune.devices import Device
from autotune.errors import StoreError
from autotune.paths import Location
from autotune.problem import Limits, Problem
from autotune.selection import Choice, Selector
from autotune.selection.warning import warn_once
from autotune.store import stamp

MAX_CHOICES = 1024
#: A layer gets kernels built for its first few untuned sizes. Later ones share a build.
OWN_BUILDS = 2


def choose(
    problem: Problem,
    device: Device,
    limits: Limits,
    db: Location,
    *,
    exact: bool,
    preparing: bool = False,
    any_size: bool = False,
    context: cl.Context | None = None,
) -> Choice:
    def select(db: Location | None) -> Choice:
        selector = Selector.open(device, limits, db, preparing=preparing)
        return selector.select(problem, exact=exact, any_size=any_size, context=context)

    try:
        return select(db)
    except StoreError as error:
        warn_once(f"{error}. Its results are not used.")
        return select(None)


def checked_choice(
    problem: Problem, device: Device, limits: Limits, db: Location, context: cl.Context, *, exact: bool, preparing: bool
) -> Choice:
    """The database is queried again only after it has changed, or a plugin was loaded."""
    return _remembered(problem, device, limits, db, (*stamp(db), len(ALGORITHMS)), context, exact, preparing)


@lru_cache(maxsize=MAX_CHOICES)
def _remembered(
    problem: Problem,
    device: Device,
    limits: Limits,
    db: Location,
    version: tuple[int, ...],
    context: cl.Context,
    exact: bool,
    preparing: bool,
) -> Choice:
    sizes, size = _first_sizes(_layer_of(problem)), (problem.batch, problem.height, problem.width)
    shared = size not in sizes and len(sizes) >= OWN_BUILDS
    choice = choose(problem, device, limits, db, exact=exact, preparing=preparing, any_size=shared, context=context)
    if not shared and choice.winner is None:
        sizes.add(size)
    return choice


def _layer_of(problem: Problem) -> tuple[object, ...]:
    return (problem.weights_shape, problem.stride, problem.dilation, problem.groups, problem.precision, problem.layout)


@lru_cache(maxsize=MAX_CHOICES)
def _first_sizes(layer: tuple[object, ...]) -> set[tuple[int, int, int]]:
    return set()
