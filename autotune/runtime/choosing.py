"""The selection as a library call needs it: remembered, and not stopped by a bad database."""

import warnings
from functools import cache, lru_cache
from pathlib import Path

import pyopencl as cl

from autotune.devices import Device
from autotune.errors import StoreError
from autotune.problem import Limits, Problem
from autotune.selection import Choice, Selector

MAX_CHOICES = 1024


def choose(
    problem: Problem,
    device: Device,
    limits: Limits,
    db: Path,
    *,
    exact: bool,
    preparing: bool = False,
    context: cl.Context | None = None,
) -> Choice:
    try:
        return Selector.open(device, limits, db, preparing=preparing).select(problem, exact=exact, context=context)
    except StoreError as error:
        _warn_once(str(error))
        return Selector.open(device, limits, None, preparing=preparing).select(problem, exact=exact, context=context)


def checked_choice(
    problem: Problem, device: Device, limits: Limits, db: Path, context: cl.Context, *, exact: bool, preparing: bool
) -> Choice:
    """The database is queried again only after it has changed."""
    try:
        status = db.stat()
        version = status.st_mtime_ns, status.st_size
    except OSError:
        version = 0, 0
    return _remembered(problem, device, limits, db, version, context, exact, preparing)


@lru_cache(maxsize=MAX_CHOICES)
def _remembered(
    problem: Problem,
    device: Device,
    limits: Limits,
    db: Path,
    version: tuple[int, int],
    context: cl.Context,
    exact: bool,
    preparing: bool,
) -> Choice:
    return choose(problem, device, limits, db, exact=exact, preparing=preparing, context=context)


@cache
def _warn_once(message: str) -> None:
    warnings.warn(f"{message}. Its results are not used.", RuntimeWarning, stacklevel=2)
