"""What the commands that read a whole database share: opening it, and choosing from it."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from autotune.cli import options
from autotune.cli.output import note
from autotune.common.errors import InputError, unknown
from autotune.common.paths import Location
from autotune.common.progress import progress_if_slow
from autotune.common.wording import some_of
from autotune.devices import choose_device
from autotune.devices.discovery import is_part_of
from autotune.layers import Layer
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.problems.operand import LAYOUTS
from autotune.problems.precisions import BUDGETS
from autotune.report.histories import History, histories
from autotune.store import Store

Device = Annotated[
    str | None, Option("--device", help="Only this device: part of its name, its number, or its address. Else all.")
]


def opened(database: Location) -> Store:
    if (store := Store.existing(database)) is None:
        state = "does not exist" if options.is_absent(database) else "holds no results"
        raise InputError(f"{database} {state}; tune with autotune run, or name another database")
    store.database.check()
    return store


def devices_meant(store: Store, wanted: str | None) -> list[Facts]:
    """The stored devices that `--device` names. One need not be attached, unless it is given by its number."""
    known = store.devices()
    if wanted is None:
        return known
    if wanted.strip().isdecimal():
        found = [facts for facts in known if facts.name == choose_device(wanted).facts.name]
    elif unit := store.device_at(wanted):
        found = [unit]
    else:
        found = [facts for facts in known if is_part_of(wanted.removeprefix("name:").strip().lower(), facts.name)]
    if not found:
        names = ", ".join(dict.fromkeys(facts.name for facts in known)) or "none"
        raise InputError(f"the database has no device {wanted!r:.60}; it has {names}")
    return found


def layers_meant(given: options.GivenLayers) -> tuple[list[Layer] | None, Callable[[Problem], bool]]:
    """The layers that the options name, if any, and a test of whether a stored problem is meant.

    Without layers, the batch, precision and layout filter the stored problems.
    """
    if given.file is not None or given.shapes or given.input_shapes or given.sample or given.weights:
        layers = given.read()
        plain = {layer.problem.plain for layer in layers}
        return layers, lambda problem: problem.plain in plain
    for kind, value, known in (("precision", given.precision, BUDGETS), ("layout", given.layout, LAYOUTS)):
        if value and value.lower() not in known:
            raise unknown(kind, value, known)

    asked = {key: str(value).lower() for key, value in given.overrides.items() if value is not None}
    return None, lambda problem: all(str(getattr(problem, key)) == value for key, value in asked.items())


def chosen(store: Store, given: options.GivenLayers, device: str | None, limits: Limits) -> list[History]:
    """The histories of the given layers, or else of all that have the batch, precision and layout."""
    devices = devices_meant(store, device)
    layers, wanted = layers_meant(given)
    with progress_if_slow("reading the trials") as update:
        found = histories(store, layers, lambda problem, facts: facts in devices and wanted(problem), limits, update)
    if not found:
        raise InputError("the database has no trial of these layers; give --batch, --precision and --layout as for run")
    problems = {history.layer.problem for history in found}
    if untuned := [layer.name for layer in layers or () if not layer.problem.variants_among(problems)]:
        note(f"Left out, because it has no trial: {some_of(untuned)}")
    return found
