"""`tune` and `best`, which do for a program what the commands `run` and `best` do."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.common import paths
from autotune.common.documents import context
from autotune.common.errors import AutotuneError, InputError
from autotune.graph.listing import read_as_run
from autotune.layers import Layer, parse_shape, problem_from
from autotune.layers.native import spelled_out
from autotune.layers.network import Network
from autotune.layers.pruning import Arrays, with_weights
from autotune.layers.shapes import is_shape
from autotune.problems.limits import Limits
from autotune.runtime.choosing import choose
from autotune.selection.recorded import attached_or_recorded
from autotune.tuning import Settings
from autotune.tuning.cluster import Scheduler
from autotune.tuning.multi_device import MultiDeviceTuner, members
from autotune.tuning.settings import seconds_in

PathLike = str | os.PathLike[str]
Sizes = int | str | Sequence[int]
InputShape = Sizes | Mapping[str, Sizes]


def tune(
    layers: PathLike | Sequence[str | Layer],
    *,
    device: int | str | Sequence[int | str] | None = None,
    scheduler: str | None = None,
    profile: str | None = None,
    budget: float | str | None = None,
    trials: int | None = None,
    algorithm: str | Sequence[str] = (),
    space: PathLike | None = None,
    sampler: str | None = None,
    seed: int = 0,
    fresh: bool = False,
    batch: int | None = None,
    input_shape: InputShape | None = None,
    weights: Arrays | None = None,
    precision: str | None = None,
    layout: str | None = None,
    max_workspace: int | None = None,
    max_error: float | None = None,
    portable: bool = False,
    db: PathLike | None = None,
) -> list[dict[str, Any]]:
    """Does what `autotune run` does, and gives what it prints with `--json`.

    `layers` is a layers file, an ONNX model, a bundled network, a shape, a list of shapes, or what
    `autotune.torch.layers` gives. `budget` is in seconds. `device` may be a list, or "all". With a Dask
    `scheduler`'s address, the devices are that cluster's.
    """
    settings = Settings(
        budget=seconds_in(budget),
        trials=trials,
        algorithms=(algorithm,) if isinstance(algorithm, str) else tuple(algorithm or ()),
        space=None if space is None else Path(space),
        sampler=sampler,
        seed=seed,
        fresh=fresh,
        limits=Limits(max_workspace, max_error, portable),
    )
    found = _layers(layers, _as_options(input_shape), batch=batch, precision=precision, layout=layout)
    found = with_weights(found, weights)
    cluster = None if scheduler is None else Scheduler(scheduler)
    with members(_devices(device), cluster) as chosen:
        tuner = MultiDeviceTuner(found, chosen, paths.database(db), settings, profile)
        tuner.run()
    if tuner.failure:
        raise AutotuneError(tuner.failure)
    return [result.choice.report(result.layer.name) for result in tuner.results if result.choice]


def best(
    shape: str,
    *,
    device: int | str | None = None,
    profile: str | None = None,
    exact: bool = False,
    batch: int | None = None,
    precision: str | None = None,
    layout: str | None = None,
    max_workspace: int | None = None,
    max_error: float | None = None,
    portable: bool = False,
    db: PathLike | None = None,
) -> dict[str, Any]:
    """What `Conv2d` would use for a shape, as `autotune best --json` prints it."""
    (layer,) = _layers([shape], batch=batch, precision=precision, layout=layout)
    limits, database = Limits(max_workspace, max_error, portable), paths.database(db)
    chosen = attached_or_recorded(device, database).with_profile(profile)
    return choose(layer.problem, chosen, limits, database, exact=exact).report(layer.name)


def _devices(device: Any) -> list[int | str]:
    if not isinstance(device, list | tuple | range):
        return [] if device is None else [device]
    if not device or None in device:
        raise InputError(f"a list of devices must hold numbers or names, not {device!r:.60}")
    return list(device)


def _layers(source: object, input_shapes: Sequence[str] = (), **overrides: Any) -> list[Layer]:
    if isinstance(source, str) and is_shape(source) and not os.path.isfile(source):  # noqa: PTH113
        source = [source]
    if isinstance(source, str | os.PathLike):
        network = read_as_run(source, Network(**overrides), input_shapes)
        with context(source):
            return network.runnable()
    if input_shapes:
        raise InputError("input_shape applies only to an ONNX model; leave it out")
    if isinstance(source, list | tuple) and source and all(isinstance(one, str | Layer) for one in source):
        return [parse_shape(one, **overrides) if isinstance(one, str) else _changed(one, overrides) for one in source]
    raise InputError(f"expected a layers file, or shapes such as '1,64,56,56,64,3,3,pad=1', not {source!r:.60}")


def _changed(layer: Layer, overrides: dict[str, Any]) -> Layer:
    return dataclasses.replace(layer, problem=problem_from(spelled_out(layer) | Network(**overrides).overrides))


def _as_options(input_shape: InputShape | None) -> list[str]:
    """The inputs' shapes as the values of `--input-shape`."""
    if isinstance(input_shape, Mapping):
        return [f"{name}={text}" for name, sizes in input_shape.items() for text in _as_options(sizes)]
    if isinstance(input_shape, list | tuple):
        return ["x".join(map(str, input_shape))]
    return [] if input_shape is None else [str(input_shape)]
